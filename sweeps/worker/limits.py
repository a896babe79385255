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

# How long past its limit a cell may go on if it cannot be interrupted, as inside native code.
GRACE_SECONDS = 30
# How long an interrupted cell may take to clean up, before it is interrupted again.
_SECONDS_TO_CLEAN_UP = 5
_SECONDS_PER_STEP = 0.25


class TimeLimitPassed(BaseException):
    """A batch has passed its time limit. It is not an `Exception`, so a method that catches those cannot swallow it."""


class ThreadLeftRunning(Exception):
    """An interrupted batch has left a thread, which could slow every later one. It ends the worker."""


def past_limit(seconds: float) -> str:
    """Return the cause that is recorded for a batch that passed its time limit."""
    return f"it passed its time limit of {seconds:g} s"


class _Timer(threading.Thread):
    """A timer counts a block's time, and signals the main thread once the limit has passed.

    It sends no signal earlier, since one would cut short the native waits of a method that is within its limit.
    """

    def __init__(self, seconds: float, can_signal: bool) -> None:
        super().__init__(daemon=True)
        self._seconds, self._can_signal = seconds, can_signal
        self._clocks = time.monotonic(), time.process_time()
        self._was_interrupted = False
        self.left = seconds
        self.is_active, self.ended = True, threading.Event()

    def run(self) -> None:
        while self.left > 0:
            has_ended = self.ended.wait(min(self.left, _SECONDS_PER_STEP))
            before, self._clocks = self._clocks, (time.monotonic(), time.process_time())
            wall, processor = (now - then for now, then in zip(self._clocks, before, strict=True))
            # A long step in which the processor was not used is a freeze.
            self.left -= min(wall, 2 * _SECONDS_PER_STEP + processor)
            if has_ended:
                return
            self.exit_after_grace()
        # A signal that comes just before a wait does not interrupt it, and a bare `except` swallows the exception.
        while self._can_signal and not self.ended.is_set():
            self._was_interrupted = False
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGVTALRM)
            if not self.ended.wait(_SECONDS_PER_STEP) and self._was_interrupted:
                self.ended.wait(_SECONDS_TO_CLEAN_UP)

    def exit_after_grace(self) -> None:
        faulthandler.dump_traceback_later(max(0, self.left) + GRACE_SECONDS, exit=True, file=2)

    def interrupt(self, *_: object) -> None:
        if self.is_active:
            self._was_interrupted = True
            raise TimeLimitPassed(past_limit(self._seconds))


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `TimeLimitPassed` inside the block, or else after it. If the block stays stuck, print its stack and exit.

    Time in which the process was frozen is left out.
    """
    if seconds is None:
        yield
        return
    # SIGALRM is left to the methods, which may have time limits of their own.
    can_signal = hasattr(signal, "SIGVTALRM") and threading.current_thread() is threading.main_thread()
    timer = _Timer(seconds, can_signal)
    earlier = signal.signal(signal.SIGVTALRM, timer.interrupt) if can_signal else None
    timer.exit_after_grace()
    try:
        timer.start()
        yield
    finally:
        timer.is_active = False  # before any call, in which a signal could raise and leave the timer running
        timer.ended.set()
        if timer.is_alive():
            timer.join()
        faulthandler.cancel_dump_traceback_later()
        if can_signal:
            signal.signal(signal.SIGVTALRM, earlier)
    if timer.left <= 0:
        raise TimeLimitPassed(past_limit(seconds))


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
