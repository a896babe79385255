"""A cell gives back an outcome, whose rows hold the values of its measures."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dlqa_core.metrics.coverage.base import Metric


@dataclass(frozen=True)
class Measure:
    """A measure describes one quantity that a cell reports.

    It is stored with the results, so that the analysis needs no knowledge of the methods.
    """

    name: str
    unit: str
    # For a measure of testing, "higher" means that finding more is better.
    better: Literal["higher", "lower"] | None
    title: str
    # Whether the report compares contexts and methods on it.
    ranked: bool = False
    # It has values only at steps, and no final one.
    is_curve: bool = False
    # Whether a stopping rule watches it by default, if it is ranked.
    is_watched: bool = True


SECONDS = Measure("seconds", "seconds", "lower", "seconds")


def adequacy_measures(metric: Metric) -> list[Measure]:
    """Return the measure of a metric's adequacy, or none if the metric has no unit."""
    better: Literal["lower", "higher"] = "lower" if metric.direction == "minimise" else "higher"
    return [Measure("adequacy", metric.unit, better, "adequacy", ranked=True)] if metric.unit else []


class Row(NamedTuple):
    """A row holds one measure's value in one run. An undefined `value` is None, and `note` then gives the cause."""

    run: int
    measure: str
    value: float | None
    note: str | None = None
    step: int | None = None


@dataclass
class Outcome:
    """An outcome holds all that a batch of runs produced: its rows, its samples and any models that it trained."""

    rows: list[Row]
    # Further tables by name, such as failing inputs. Each record has a `run`.
    samples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # By run, the file of a model that the cell trained.
    weights: dict[int, bytes] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        # By column, since named tuples are pickled one by one, while the worker waits.
        return vars(self) | {"rows": list(zip(*self.rows, strict=True))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, rows=list(map(Row._make, zip(*state["rows"], strict=True))))

    def noted(self, note: str) -> "Outcome":
        """Return the outcome with `note` added to that of every row."""
        rows = [row._replace(note=f"{row.note}; {note}" if row.note else note) for row in self.rows]
        return Outcome(rows, self.samples, self.weights)
