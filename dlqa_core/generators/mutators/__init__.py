"""A mutator makes a small change to an image that should leave its class as it is."""
