"""The report's sections. Every module here is found by itself, so a new kind of experiment adds one file.

A module has an `ORDER`, and a function `sections(evidence)` that yields any number of `Section`s.
"""
