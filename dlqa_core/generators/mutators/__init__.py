"""Mutators: small changes to an image that should leave its class as it is."""
