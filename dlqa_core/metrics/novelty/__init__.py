"""A novelty measure guides a fuzzer without coverage targets: it only says whether an input is new."""
