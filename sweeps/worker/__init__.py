"""A worker does the jobs of a study: it trains models and runs cells. It imports no Ray."""
