"""Getting a plan computed on Ray."""
