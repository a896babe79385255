"""Generators of pairs of images that differ in a sensitive attribute."""
