"""Send Ray's log noise to a file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


class _QuietFileHandler(logging.FileHandler):
    """Write log records to a file, and say nothing if that fails."""

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore the error, since a full disk is reported once, by the write of results that fails."""


@contextmanager
def ray_logging_to(path: Path) -> Iterator[None]:
    """Send Ray's logs and Python's warnings to a file. Import Ray first, as it sets up its loggers then."""
    path.parent.mkdir(exist_ok=True)
    handler = _QuietFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # The handler is the root's, since `ray.init` takes those of Ray's own logger away.
    for logger in map(logging.getLogger, ("ray", "ray.tune", "ray.train")):
        logger.handlers, logger.propagate = [], True
    # It would list every trial, for lacking the logs that were switched off.
    logging.getLogger("ray.tune.analysis.experiment_analysis").disabled = True
    with mock.patch("ray._private.worker.print_to_stdstream", _log_instead), warnings.catch_warnings():
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
        try:
            yield
        finally:
            logging.captureWarnings(False)
            logging.root.removeHandler(handler)
            handler.close()


def _log_instead(message: dict[str, list[str]], ignore_prefix: bool) -> None:
    """Log a message, such as that of a dead worker, which Ray would print among the results."""
    logging.getLogger("ray").warning("%s", " ".join(message["lines"]))
