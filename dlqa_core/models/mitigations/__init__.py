"""A mitigation changes how a model of tables is trained or decides, in order to make it fairer."""
