class ResultsError(ValueError):
    """The results given cannot be read, or cannot answer the question asked."""
