"""A manifold codes the training images in few dimensions, in which to measure coverage and make tests (Byun 2022)."""
