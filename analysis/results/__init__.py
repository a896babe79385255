"""These modules read result folders and tables of results."""
