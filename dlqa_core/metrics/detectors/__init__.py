"""A detector scores how unlike the training data an input is. A higher score always means more unfamiliar."""
