"""An experiment says how generators and metrics meet a model, and what is measured."""
