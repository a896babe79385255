"""An adequacy metric defines coverage targets, such as neurons, and measures how many of them a set of inputs hits."""
