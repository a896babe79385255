"""Guidance for a fuzzer that has no cells, only inputs that are new or not."""
