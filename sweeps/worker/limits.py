"""Keep a worker within its limits of time and memory."""

import faulthandler
import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

# How long past its limit a cell may stay inside native code, where Python cannot interrupt it.
GRACE_SECONDS = 30
_SECONDS_PER_STEP = 0.25


class TimeLimitPassed(BaseException):
    """A batch has passed its time limit. It is not an `Exception`, so a method that catches those cannot swallow it."""


def past_limit(seconds: float) -> str:
    """Return the cause that is recorded for a batch that passed its time limit."""
    return f"it passed its time limit of {seconds:g} s"


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `TimeLimitPassed` inside the block. If the block cannot be interrupted, print its stack and exit.

    The time is counted in short steps, so that a while in which the process was frozen counts as one.
    """
    if seconds is None:
        yield
        return
    can_signal = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    left, clock, processor = seconds, time.monotonic(), time.process_time()

    def arm() -> None:
        faulthandler.dump_traceback_later(left + GRACE_SECONDS, exit=True, file=2)
        if can_signal:
            signal.setitimer(signal.ITIMER_REAL, min(left, _SECONDS_PER_STEP))

    def step(*_: object) -> None:
        nonlocal left, clock, processor
        # A step is longer than planned after a freeze, or after native code, which shows in the processor's time.
        left -= min(time.monotonic() - clock, max(2 * _SECONDS_PER_STEP, time.process_time() - processor))
        clock, processor = time.monotonic(), time.process_time()
        if left <= 0:
            raise TimeLimitPassed(past_limit(seconds))
        arm()

    earlier = signal.signal(signal.SIGALRM, step) if can_signal else None
    try:
        arm()
        yield
    finally:
        if can_signal:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)  # so that a last step cannot arm it again
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
        faulthandler.cancel_dump_traceback_later()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own. The CPU's, and cuBLAS, say so in words.
    words = ("can't allocate memory", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    is_worded = isinstance(error, RuntimeError) and any(each in str(error) for each in words)
    return is_worded or isinstance(error, torch.OutOfMemoryError | MemoryError)


def free_memory() -> None:
    """Release unused memory. Call it outside the `except` block, whose traceback holds the failed attempt's tensors."""
    gc.collect()
    torch.cuda.empty_cache()


def in_halves(items: Sequence[T], work: Callable[[Sequence[T]], list[R]], on_halving: Callable[[], None]) -> list[R]:
    """Call `work` on all the items at once or, if memory runs out, on each half of them in the same way.

    `on_halving` may free some memory, so a single item gets one more try.
    """
    try:
        return work(items)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    on_halving()
    free_memory()
    if len(items) == 1:
        return work(items)
    middle = len(items) // 2
    return in_halves(items[:middle], work, on_halving) + in_halves(items[middle:], work, on_halving)
