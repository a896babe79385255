"""A prioritiser orders unlabelled inputs so that likely failures come first."""
