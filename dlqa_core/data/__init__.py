"""Datasets: from the publisher's file to a table of integer codes."""
