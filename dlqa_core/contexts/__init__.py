"""Contexts are the ways in which a study changes how a model is trained."""
