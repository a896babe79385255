"""One run at a time per folder. The operating system frees the lock of a run that dies."""

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from analysis.results.layout import Layout
from dlqa_core.base.errors import InputError

log = logging.getLogger(__name__)

_NAME = ".lock"
# `dlqa status` holds the lock for an instant, which must not pass for another run.
_ATTEMPTS = 5


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    try:
        layout.root.mkdir(parents=True, exist_ok=True)
        file = (layout.root / _NAME).open("a")
    except OSError as error:
        raise InputError(f"Cannot write results to {layout.root}: {error.strerror}.") from error
    with file:
        for _ in range(_ATTEMPTS):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
            except OSError as error:  # as on some cluster file systems
                log.warning(
                    "%s cannot be locked (%s). Make sure that no other run uses it.", layout.root, error.strerror
                )
                break
        else:
            raise InputError(f"Another `dlqa run` is writing to {layout.root}. Wait for it, or choose another --out.")
        yield


def is_locked(layout: Layout) -> bool:
    try:
        with (layout.root / _NAME).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
