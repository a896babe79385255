"""Reporting reads results and writes the files that people look at."""
