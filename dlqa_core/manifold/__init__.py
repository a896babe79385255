"""A code of few dimensions for the training images, in which to measure coverage and make tests (Byun 2022)."""
