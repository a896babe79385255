"""Stop promptly on Ctrl-C or on the SIGTERM of a batch system, and say how to resume."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Turn SIGINT and SIGTERM into `KeyboardInterrupt`, the one exception that Ray and Tune let through untouched."""

    def __init__(self, resume_advice: str) -> None:
        self.resume_advice = resume_advice
        self.received: int | None = None

    @property
    def exit_status(self) -> int:
        return 128 + (self.received or signal.SIGINT)

    def handle(self, number: int, frame: object) -> None:
        # A second signal must not break off the cleaning up that the first began.
        if self.received is None:
            self.received = number
            raise KeyboardInterrupt


def _of_command() -> Interrupts | None:
    """Return the command's `Interrupts`, or None if dlqa was called from Python."""
    owner = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
    return owner if isinstance(owner, Interrupts) else None


def check_interrupts() -> None:
    """Raise again after a signal, in case the exception fell where Python ignores it, such as a destructor."""
    if (interrupts := _of_command()) and interrupts.received:
        raise KeyboardInterrupt


def resume_advice() -> str:
    interrupts = _of_command()
    return interrupts.resume_advice if interrupts else "All that was finished is stored. The same call resumes."


@contextmanager
def interruptible(resume_advice: str) -> Iterator[Interrupts]:
    """Let an `Interrupts` handle both signals inside the block."""
    interrupts = Interrupts(resume_advice)
    earlier = [signal.signal(number, interrupts.handle) for number in _SIGNALS]
    try:
        yield interrupts
    finally:
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)
