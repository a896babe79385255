"""Prioritisers: what orders unlabelled inputs so that likely failures come first."""
