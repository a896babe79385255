"""A pair generator makes pairs of images that differ in a sensitive attribute."""
