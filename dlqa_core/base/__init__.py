"""These are the parts that everything else builds on: errors, identities, the method registry and random streams."""
