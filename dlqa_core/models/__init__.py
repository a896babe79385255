"""Define the networks that are tested, their hyperparameters and their training."""
