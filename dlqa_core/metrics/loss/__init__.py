"""Measures of how strong a failure is as a test."""
