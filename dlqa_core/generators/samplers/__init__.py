"""A sampler draws tests from a VAE."""
