"""Each module here writes sections of the report. All are found automatically, so a new experiment adds one file.

A module has an `ORDER`, and a function `sections(report_data)` that yields any number of `Section`s. One whose sections
have leads for the first screen also sets `HAS_LEADS`.
"""
