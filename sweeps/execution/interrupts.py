"""Stop promptly on Ctrl-C, or on the SIGTERM of a batch system."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Turn SIGINT and SIGTERM into `KeyboardInterrupt`, the one exception that Ray and Tune let through untouched."""

    def __init__(self) -> None:
        self.received: int | None = None

    @property
    def exit_status(self) -> int:
        return 128 + (self.received or signal.SIGINT)

    def handle(self, number: int, frame: object) -> None:
        # A second signal must not break off the cleaning up that the first began.
        if self.received is None:
            self.received = number
            raise KeyboardInterrupt


def check_interrupts() -> None:
    """Raise again after a signal, in case the exception fell where Python ignores it, such as a destructor."""
    owner = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
    if isinstance(owner, Interrupts) and owner.received:
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    """Let an `Interrupts` handle both signals inside the block."""
    interrupts = Interrupts()
    earlier = [signal.signal(number, interrupts.handle) for number in _SIGNALS]
    try:
        yield interrupts
    finally:
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)
