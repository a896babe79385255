"""Pools: the labelled inputs on which an order or a selection is judged."""
