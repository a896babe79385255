"""These scripts serve the repository, and are not installed."""
