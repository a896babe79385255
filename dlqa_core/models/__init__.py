"""Networks: their hyperparameters, their training, and the wrapper through which they are tested."""
