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
# How long an interrupted cell may take to clean up, before it is interrupted again.
_SECONDS_TO_CLEAN_UP = 5
_SECONDS_PER_STEP, _SHORTEST_STEP = 0.25, 1e-4


class TimeLimitPassed(BaseException):
    """A batch has passed its time limit. It is not an `Exception`, so a method that catches those cannot swallow it."""


def past_limit(seconds: float) -> str:
    """Return the cause that is recorded for a batch that passed its time limit."""
    return f"it passed its time limit of {seconds:g} s"


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `TimeLimitPassed` inside the block. If the block cannot be interrupted, print its stack and exit.

    The time is counted in short steps, and one in which the process was frozen is left out.
    """
    if seconds is None:
        yield
        return
    can_signal = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    left, clock, latest_step = seconds, time.monotonic(), 0.0
    has_ended = False

    def arm(after: float) -> None:
        faulthandler.dump_traceback_later(left + GRACE_SECONDS, exit=True, file=2)
        if can_signal:
            # The timer repeats, because a signal that comes just before a wait begins does not interrupt the wait.
            signal.setitimer(signal.ITIMER_REAL, after, _SECONDS_PER_STEP)

    def step(*_: object) -> None:
        nonlocal left, clock, latest_step
        if has_ended:
            return
        # A step is charged only at the next, since the handler for the end of a freeze may run after this one.
        left, latest_step, clock = left - latest_step, time.monotonic() - clock, time.monotonic()
        if left <= 0:
            # A bare `except` or a `__del__` may swallow the exception.
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_CLEAN_UP, _SECONDS_TO_CLEAN_UP)
            raise TimeLimitPassed(past_limit(seconds))
        arm(max(_SHORTEST_STEP, min(left - latest_step, _SECONDS_PER_STEP)))

    def continued(*_: object) -> None:
        nonlocal clock, latest_step
        clock, latest_step = time.monotonic(), 0.0

    handlers = {signal.SIGALRM: step, signal.SIGCONT: continued} if can_signal else {}
    earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        arm(min(left, _SECONDS_PER_STEP))
        yield
    finally:
        has_ended = True  # before any call, in which a last step could raise and leave the timers running
        if can_signal:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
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
