"""The command line parses arguments and prints. Each command's module is imported only when it is called."""

import sys

__all__ = ["main"]


def main() -> None:
    """Run the command line. It is imported only now, so that an early Ctrl-C gives no traceback."""
    try:
        from sweeps.cli import app

        app.main()
    except KeyboardInterrupt:
        sys.exit(130)
