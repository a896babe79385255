"""The harness stands between a test and a model: it runs the model, and judges what is a failure."""
