"""A loss metric measures how strong a failure is as a test."""
