"""Audit, enhance, prioritise and select for one model, without a study or Ray."""
