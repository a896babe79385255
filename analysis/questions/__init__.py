"""Questions about a study, each a function from the long table to a DataFrame."""
