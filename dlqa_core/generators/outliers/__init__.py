"""The inputs on which a detector is scored."""
