"""Share the parts of a report among several processes, which are forked so that none needs a copy of the results."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each needs memory of its own, and a report has few long parts.
_MOST_PROCESSES = 4
_LEAST_SECONDS_TO_WAIT = 20


def map_in_forks(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return the work's result for each item. What fails or stalls in another process is done again in this one."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return list(map(work, items))
    context = multiprocessing.get_context("fork")
    taken, started = context.Value("i", 0), time.monotonic()

    def share() -> Iterator[tuple[int, R]]:
        while True:
            with taken.get_lock():
                at, taken.value = taken.value, taken.value + 1
            if at >= len(items):
                return
            yield at, work(items[at])

    def assist(receiver: Connection, sender: Connection) -> None:
        receiver.close()
        threading.Thread(target=_end_with_parent, daemon=True).start()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with contextlib.suppress(Exception):
            sender.send(dict(share()))

    helpers: list[tuple[Any, Connection]] = []
    try:
        for _ in range(min(_MOST_PROCESSES, len(os.sched_getaffinity(0))) - 1):
            receiver, sender = context.Pipe(duplex=False)
            # Python warns of other threads' locks. These processes use none of Ray's or Jupyter's.
            with sender, contextlib.suppress(OSError), warnings.catch_warnings(action="ignore"):
                (process := context.Process(target=assist, args=(receiver, sender), daemon=True)).start()
                helpers.append((process, receiver))
        results = dict(share())
        patience = max(_LEAST_SECONDS_TO_WAIT, 3 * (time.monotonic() - started))
        for _, receiver in helpers:
            with contextlib.suppress(EOFError, OSError):
                results |= receiver.recv() if receiver.poll(patience) else {}
    finally:
        for process, receiver in helpers:
            receiver.close()
            process.kill()
            process.join()
    return [results[at] if at in results else work(item) for at, item in enumerate(items)]


def _end_with_parent() -> None:
    """End this process once its parent has, since it would keep the result folder locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
