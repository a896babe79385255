"""Samplers: the ways to draw tests from a VAE."""
