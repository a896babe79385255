"""Load datasets from their files, as tables of integer codes or as images."""
