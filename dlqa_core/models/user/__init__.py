"""Adapt the user's own models, so that they can be trained and tested like the built-in ones."""
