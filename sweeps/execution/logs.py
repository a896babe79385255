"""Send Ray's log noise to a file."""

import functools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlqa_core.base.local_paths import without_folders
from sweeps.execution.ray_internals import printing_to

log = logging.getLogger(__name__)

_LOGGERS = ("ray", "ray.tune", "ray.train")


class _QuietFileHandler(logging.FileHandler):
    """Write log records to a file, with no absolute path in them, and say nothing if that fails."""

    def format(self, record: logging.LogRecord) -> str:
        return without_folders(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore the error, since a full disk is reported once, by the write of results that fails."""


@contextmanager
def ray_logging_to(path: Path) -> Iterator[None]:
    """Send Ray's logs and Python's warnings to a file. Import Ray first, as it sets up its loggers then."""
    path.parent.mkdir(exist_ok=True)
    handler = _QuietFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    ray_log, *others = loggers = [logging.getLogger(name) for name in _LOGGERS]
    earlier = [(each.handlers, each.propagate, each.parent) for each in loggers]
    # The handler is a parent's, since `ray.init` takes those of Ray's own logger away.
    ray_log.parent = logging.Logger("file", logging.root.level)
    ray_log.parent.addHandler(handler)
    for logger in (ray_log, *others):
        logger.handlers, logger.propagate = [], True
    # It would list every trial, for lacking the logs that were switched off.
    listing = logging.getLogger("ray.tune.analysis.experiment_analysis")
    listing.disabled = True
    try:
        with printing_to(_divert), warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_: ray_log.warning("%s: %s", category.__name__, message)
            yield
    finally:
        listing.disabled = False
        for logger, state in zip(loggers, earlier, strict=True):
            logger.handlers, logger.propagate, logger.parent = state
        handler.close()


def _divert(line: str, is_autoscalers: bool) -> None:
    logging.getLogger("ray").warning("%s", line)
    if is_autoscalers and not line.startswith("Tip:"):
        _show_unless_repeated(line)


@functools.lru_cache(maxsize=1)
def _show_unless_repeated(line: str) -> None:
    log.warning("Autoscaler: %s", line)
