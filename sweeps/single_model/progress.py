"""Show how far an audit has come: as a bar on a terminal, and elsewhere as a line now and then."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class Stages:
    """Stages count the steps of a piece of work, and move its bar."""

    def __init__(self, bar: Progress, total: int) -> None:
        self._bar, self._task, self._total = bar, bar.add_task("", total=total), total
        self._done, self._name = -1, ""
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def start(self, name: str) -> None:
        self._done, self._name = self._done + 1, name
        self.advance(0)

    def advance(self, share: float) -> None:
        """Say what share of the current stage is done."""
        self._bar.update(self._task, completed=self._done + share, description=self._name)
        if self._bar.disable and time.monotonic() > self._next_line:
            log.info("Step %d of %d: %s", self._done + 1, self._total, self._name)
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES


@contextmanager
def showing_stages(total: int) -> Iterator[Stages]:
    console, columns = Console(stderr=True), (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield Stages(bar, total)
