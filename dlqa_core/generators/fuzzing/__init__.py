"""Coverage-guided fuzzing with mutators."""
