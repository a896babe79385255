"""The HTML report, with its figures as PDF and its tables as CSV and LaTeX."""
