"""Execution gets a plan computed on Ray."""
