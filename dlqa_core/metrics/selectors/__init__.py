"""A selector picks, among failures whose labels are known, those to retrain on."""
