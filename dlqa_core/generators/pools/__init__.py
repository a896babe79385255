"""A pool is the set of labelled inputs on which an order or a selection is judged."""
