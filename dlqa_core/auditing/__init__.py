"""An audit tests one model for discrimination or robustness, in seconds and without a sweep."""
