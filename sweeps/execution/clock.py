"""Measure how long the driver has waited for others."""

import time

_LONGEST_STEP = 2.0


class WaitingClock:
    """A waiting clock stands still while its own process does, as under Ctrl-Z or on a laptop that sleeps.

    So only a silence that the driver could have heard ending counts. It must be read at least once a second.
    """

    def __init__(self) -> None:
        self._seconds, self._last_read = 0.0, time.monotonic()

    def __call__(self) -> float:
        now = time.monotonic()
        self._seconds, self._last_read = self._seconds + min(now - self._last_read, _LONGEST_STEP), now
        return self._seconds
