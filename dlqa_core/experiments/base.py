"""What every kind of experiment provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dlqa_core.data.table import Table
from dlqa_core.errors import Undefined
from dlqa_core.experiments.outcome import Measure, Outcome, Row
from dlqa_core.identity import digest
from dlqa_core.methods import Method
from dlqa_core.models.base import Size
from dlqa_core.models.health import DIVERGED, Status
from dlqa_core.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Experiment(Method, ABC):
    """Its `name` is the `kind` of a study file, and its fields are the parameters."""

    family = "experiment"
    # The families that it draws on; None where it takes no such method.
    generator_family: ClassVar[type[Method] | None] = None
    metric_family: ClassVar[type[Method] | None] = None
    default_generators: ClassVar[tuple[str, ...]] = ()
    default_metrics: ClassVar[tuple[str, ...]] = ()
    # The measure by which its generators are ranked, and others to show beside that.
    headline: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def measures(self, generator: Any, metric: Any) -> list[Measure]: ...

    @abstractmethod
    def run(self, subject: Subject, generator: Any, metric: Any, seeds: dict[int, str]) -> Outcome:
        """Compute the runs numbered in `seeds` as one batch."""

    @abstractmethod
    def runs_per_batch(self, table: Table) -> int: ...

    @abstractmethod
    def seconds(self, table: Table, size: Size, generator: Any, metric: Any, runs: int) -> float:
        """An estimate for one batch on one core."""


@dataclass(frozen=True)
class Procedure:
    """An experiment with one generator and one metric. With a model, it makes a cell."""

    experiment: Experiment
    generator: Method | None
    metric: Method | None

    @property
    def _methods(self) -> list[Method]:
        return [method for method in (self.experiment, self.generator, self.metric) if method]

    def identity(self) -> list[Any]:
        return [method.identity() for method in self._methods]

    def measures(self) -> list[Measure]:
        return self.experiment.measures(self.generator, self.metric)

    def seconds(self, table: Table, size: Size, runs: int) -> float:
        return self.experiment.seconds(table, size, self.generator, self.metric, runs)

    def run(self, subject: Subject, status: Status, runs: Sequence[int], seed: int) -> Outcome:
        # The seeds know nothing of the model or the methods, so that rivals meet the same conditions.
        seeds = {run: digest(seed, subject.table.identity, self.experiment.name, run) for run in runs}
        try:
            if status == "diverged":
                raise Undefined(DIVERGED)
            for method in self._methods:
                if lacking := method.needs - subject.model.offers:
                    raise Undefined(f"skipped: {method.name} needs {' and '.join(sorted(lacking))}")
            return self.experiment.run(subject, self.generator, self.metric, seeds)
        except Undefined as cause:
            return Outcome([Row(run, each.name, None, str(cause)) for run in runs for each in self.measures()])
