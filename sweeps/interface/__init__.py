"""The Python interface is what `import dlqa` offers, and what the commands call."""
