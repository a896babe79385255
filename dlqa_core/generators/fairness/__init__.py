"""Generators: what makes test inputs."""
