"""Sending Ray's log noise to a file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the write of results that fails."""


@contextmanager
def ray_logging_to(path: Path) -> Iterator[None]:
    """Ray must be imported first, as it sets up its loggers then."""
    path.parent.mkdir(exist_ok=True)
    handler = _QuietFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train", "py.warnings")]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    # It would list every trial, for lacking the logs that were switched off.
    logging.getLogger("ray.tune.analysis.experiment_analysis").disabled = True
    with warnings.catch_warnings():
        logging.captureWarnings(True)
        try:
            yield
        finally:
            logging.captureWarnings(False)
            for logger in loggers:
                logger.handlers = [logging.NullHandler()]
            handler.close()
