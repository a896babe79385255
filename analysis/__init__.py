"""What results mean: from DataFrames to statistics. Needs neither PyTorch nor Ray."""

from analysis.errors import ResultsError
from analysis.folder import load_results
from analysis.statistics import scott_knott

__all__ = ["ResultsError", "load_results", "scott_knott"]
