"""Generate the manual's reference from the code."""
