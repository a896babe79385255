"""Everything else builds on these parts: errors, identities, the method registry and random streams."""
