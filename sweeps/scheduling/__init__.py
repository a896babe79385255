"""Scheduling decides which job runs next, and what is tried again. It imports no Ray."""
