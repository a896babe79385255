"""An attack makes small changes to images until the model gets them wrong."""
