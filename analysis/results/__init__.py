"""Read result folders and tables of results."""
