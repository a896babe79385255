"""Each question about a study is a function from the long table to a DataFrame."""
