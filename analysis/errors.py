"""The analysis package raises `ResultsError` for results that it cannot use."""


class ResultsError(ValueError):
    """The results given cannot be read, or cannot answer the question asked."""
