"""An outlier set supplies the inputs on which a detector is scored."""
