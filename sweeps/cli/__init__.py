"""The command line parses arguments and prints. Each command's module is imported only when it is called."""

from sweeps.cli.app import main

__all__ = ["main"]
