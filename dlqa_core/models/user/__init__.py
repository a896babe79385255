"""The user's own code and models."""
