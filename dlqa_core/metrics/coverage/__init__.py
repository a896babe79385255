"""Metrics: what scores, guides or picks test inputs."""
