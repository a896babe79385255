"""Show a study's progress on standard error."""

import html
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sweeps.storage.progress import ProgressCounts

_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_DISPLAYS = 10, 0.5
# Before this share of the work is done, the pace says more about start-up than about the study.
_SHARE_BEFORE_ESTIMATE = 0.02
_SECONDS_BEFORE_ESTIMATE = 60


def duration(seconds: float) -> str:
    """Return a time as rounded text, such as `45 s` or `3 hours`."""
    for size, unit in ((86_400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _epochs(trainings: Sequence[tuple[int, int]]) -> str:
    """Say how far the long trainings under way are, if there are any."""
    if not trainings:
        return ""
    done, epochs = map(sum, zip(*trainings, strict=True))
    return f", {done:,}/{epochs:,} epochs" + (f" of {len(trainings):,} models" if len(trainings) > 1 else "")


@contextmanager
def showing_progress(progress: ProgressCounts) -> Iterator[Callable[[], None]]:
    """Yield a function to call often: it moves a bar on a terminal or in Jupyter, and elsewhere prints a line."""
    first_result: tuple[float, float] | None = None
    latest_result = 0.0, 0.0

    def text() -> str:
        counts = f"{progress.cells_done:,}/{progress.cells:,} cells" + (
            f", {len(progress.failed):,} failed" if progress.failed else ""
        )
        counts += _epochs(list(progress.epochs.values()))
        if first_result is None:
            return f"{counts}, {'working' if progress.has_begun else 'starting'}"
        # An epoch that is under way would count as time spent on nothing.
        now = latest_result[0] if progress.epochs else time.monotonic()
        elapsed, done = now - first_result[0], progress.seconds_done - first_result[1]
        if not done or (
            done < _SHARE_BEFORE_ESTIMATE * progress.seconds_expected and elapsed < _SECONDS_BEFORE_ESTIMATE
        ):
            return f"{counts}, working"
        left = max(0, progress.seconds_expected - progress.seconds_done) * elapsed / done
        if progress.cells_left and not left:  # the work has outrun its estimate
            return f"{counts}, working"
        return f"{counts}, {duration(left)} left"

    console = Console(stderr=True, markup=False, highlight=False)
    with _in_notebook() if console.is_jupyter else _on_console(console) as show:

        def update() -> None:
            nonlocal first_result, latest_result
            if progress.seconds_done != latest_result[1]:
                latest_result = time.monotonic(), progress.seconds_done
                first_result = first_result or latest_result
            show(progress.cells_done, progress.cells, text())

        update()
        yield update
        update()


@contextmanager
def _on_console(console: Console) -> Iterator[Callable[[int, int, str], None]]:
    next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("")

        def show(done: int, total: int, text: str) -> None:
            nonlocal next_line
            bar.update(task, total=total, completed=done, description=text)
            if not console.is_terminal and time.monotonic() > next_line:
                console.print(text)
                next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES

        yield show


@contextmanager
def _in_notebook() -> Iterator[Callable[[int, int, str], None]]:
    """Show a bar that is replaced in place. Rich's own would need ipywidgets."""
    from IPython.display import display

    handle, due, counts = display({"text/plain": ""}, raw=True, display_id=True), 0.0, (0, 0)

    def draw(text: str) -> None:
        bar = f'<progress value="{counts[0]}" max="{counts[1]}"></progress> {html.escape(text)}'
        handle.update({"text/html": bar, "text/plain": text}, raw=True)

    def show(done: int, total: int, text: str) -> None:
        nonlocal due, counts
        counts = done, total
        if time.monotonic() > due:
            draw(text)
            due = time.monotonic() + _SECONDS_BETWEEN_DISPLAYS

    try:
        yield show
    finally:
        draw(f"{counts[0]:,}/{counts[1]:,} cells")
