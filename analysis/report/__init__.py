"""The report is an HTML page, with its figures also as PDF and its tables as CSV and LaTeX."""
