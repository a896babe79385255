"""A lock keeps a second run out of a folder. The operating system frees the lock of a run that dies."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import filelock

from analysis.results.layout import Layout
from dlqa_core.base.errors import InputError

log = logging.getLogger(__name__)

_NAME = ".lock"
# `dlqa status` holds the lock for an instant, which must not pass for another run.
_ATTEMPTS = 5


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """Create the folder if need be, and hold its lock. Raise an `InputError` if another run holds it."""
    try:
        layout.root.mkdir(parents=True, exist_ok=True)
        file = (layout.root / _NAME).open("a")
    except OSError as error:
        raise InputError(f"Cannot write results to {layout.root}: {error.strerror}.") from error
    with file:
        try:
            if not _acquire(file):
                raise InputError(
                    f"Another `dlqa run` is writing to {layout.root}. Wait for it, or choose another --out."
                )
        except OSError as error:  # as on some cluster file systems
            log.warning("%s cannot be locked (%s). Make sure that no other run uses it.", layout.root, error.strerror)
        yield


def is_locked(layout: Layout) -> bool:
    path = layout.root / _NAME
    try:
        # NFS locks only a file that is open for writing, and a colleague's folder may be read-only.
        with path.open("r+" if os.access(path, os.W_OK) else "r") as file:
            return not _acquire(file)
    except OSError:
        return False


def _acquire(file: IO[str]) -> bool:
    """Try to lock the file until it is closed."""
    for _ in range(_ATTEMPTS):
        if filelock.lock_descriptor(file.fileno(), blocking=False):
            return True
        time.sleep(0.05)
    return False
