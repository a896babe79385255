"""Counting finished work, and showing it on standard error."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LOG_LINES = 10
# Before this share of the work is done, the pace says more about start-up than about the study.
_SHARE_BEFORE_ESTIMATE = 0.02
_SECONDS_BEFORE_ESTIMATE = 60


class Tally:
    """Seconds here are estimates for one core; only their ratio to the clock is used."""

    def __init__(self) -> None:
        # A search adds to both as it goes. A cell that failed is still left.
        self.cells = self.cells_left = 0
        self.failed: set[tuple[str, str]] = set()
        self.failed_models: set[str] = set()
        self.seconds_done = self.seconds_expected = 0.0
        self.spent: dict[Hashable, float] = defaultdict(float)
        self._expected: dict[Hashable, float] = defaultdict(float)

    @property
    def cells_done(self) -> int:
        return self.cells - self.cells_left

    def expect(self, part: Hashable, seconds: float) -> None:
        """Set, or correct, the estimate for a part of the work."""
        self.seconds_expected += seconds - self._expected[part]
        self._expected[part] = seconds


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def showing_progress(tally: Tally, console: Console) -> Iterator[Callable[[], None]]:
    """Gives a function to call often: it moves a bar on a terminal, and prints a line now and then elsewhere."""
    first_result: tuple[float, float] | None = None
    next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES

    def text() -> str:
        counts = f"{tally.cells_done:,}/{tally.cells:,} cells" + (
            f", {len(tally.failed):,} failed" if tally.failed else ""
        )
        if first_result is None:
            return f"{counts}, starting"
        elapsed, done = time.monotonic() - first_result[0], tally.seconds_done - first_result[1]
        if not done or (done < _SHARE_BEFORE_ESTIMATE * tally.seconds_expected and elapsed < _SECONDS_BEFORE_ESTIMATE):
            return f"{counts}, working"
        return f"{counts}, {duration(max(0, tally.seconds_expected - tally.seconds_done) * elapsed / done)} left"

    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(text(), total=tally.cells, completed=tally.cells_done)

        def update() -> None:
            nonlocal first_result, next_line
            if first_result is None and tally.seconds_done:
                first_result = time.monotonic(), tally.seconds_done
            bar.update(task, total=tally.cells, completed=tally.cells_done, description=text())
            if not console.is_terminal and time.monotonic() > next_line:
                console.print(text())
                next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES

        yield update
