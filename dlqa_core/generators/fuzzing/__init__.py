"""A fuzzer mutates images again and again, and keeps the mutants that fail or that add coverage."""
