"""Searching for the context that breaks a model or a claim."""
