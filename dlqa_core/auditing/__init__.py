"""Testing one model for discrimination, in seconds and without a sweep."""
