"""Stopping promptly on Ctrl-C, or on the SIGTERM of a batch system."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Both signals raise `KeyboardInterrupt`, the one exception that Ray and Tune let through untouched."""

    def __init__(self) -> None:
        self.received: int | None = None

    def listen(self) -> None:
        for number in _SIGNALS:
            signal.signal(number, self._handle)

    def check(self) -> None:
        """Raise again, in case the exception fell where Python ignores it, such as a destructor."""
        if self.received:
            raise KeyboardInterrupt

    @property
    def exit_status(self) -> int:
        return 128 + (self.received or signal.SIGINT)

    def _handle(self, number: int, frame: object) -> None:
        # A second signal must not break off the cleaning up that the first began.
        if self.received is None:
            self.received = number
            raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    earlier, interrupts = [signal.getsignal(number) for number in _SIGNALS], Interrupts()
    interrupts.listen()
    try:
        yield interrupts
    finally:
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)
