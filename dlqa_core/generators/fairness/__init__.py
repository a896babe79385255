"""A fairness generator searches a table's input space for individual discriminatory instances (IDIs)."""
