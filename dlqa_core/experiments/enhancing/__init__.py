"""Retrain a model on its own failures until it meets a requirement."""
