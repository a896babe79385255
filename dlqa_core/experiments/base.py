"""Every kind of experiment is an `Experiment`, and a `Procedure` runs it with one generator and one metric."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from dlqa_core.base.errors import InputError, Undefined
from dlqa_core.base.identity import digest
from dlqa_core.base.methods import Method
from dlqa_core.data.images import Data
from dlqa_core.data.table import Modality
from dlqa_core.experiments.outcome import Measure, Outcome, Row
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.harness.health import DIVERGED, Status
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size

KeptFindings = Literal["all", "sample", "none"]


class MethodChoices(NamedTuple):
    """Method choices name the families of generators and metrics that an experiment takes, and its defaults."""

    generators: tuple[type[Method], ...]
    metrics: tuple[type[Method], ...]
    default_generators: tuple[str, ...]
    default_metrics: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Experiment(Method, ABC):
    """An experiment says how a generator and a metric meet a model, and what is measured.

    Its `name` is the `kind` of a study file, and its fields are the parameters.
    """

    family = "experiment"
    # For each kind of data that it applies to.
    method_choices: ClassVar[Mapping[Modality, MethodChoices]]
    # What a study file calls its generators.
    generators_key: ClassVar[str] = "generators"
    # Its parameters that are lists of further generators.
    generator_lists: ClassVar[tuple[str, ...]] = ()
    takes_regression: ClassVar[bool] = False
    # Which of its methods compete, the main ones first.
    rivals: ClassVar[tuple[str, ...]] = ("generator",)
    # The measure by which its rivals are ranked, and others to show beside that.
    headline: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def measures(self, generator: Any, metric: Any) -> list[Measure]:
        """Return the measures that a cell with this generator and metric reports."""

    @abstractmethod
    def run(self, subject: Subject, generator: Any, metric: Any, seeds: dict[int, str]) -> Outcome:
        """Compute the runs numbered in `seeds` as one batch."""

    @abstractmethod
    def runs_per_batch(self, data: Any) -> int:
        """Return the most runs that one call of `run` may compute."""

    @abstractmethod
    def seconds(self, data: Any, size: Size, generator: Any, metric: Any, runs: int) -> float:
        """Estimate the time of one batch on one core."""

    @property
    def shown(self) -> tuple[str, ...]:
        """Return the names of the measures that a study's closing table shows."""
        names = list(self.headline)
        if "detector" in self.nested_methods():
            names.append("familiar_failures")
        return tuple(dict.fromkeys(names))

    def check_cell(self, data: Any, generator: Any, metric: Any) -> None:
        """Raise `InputError` if the data, the generator and the metric make no sense together."""

    def is_random(self, data: Any, generator: Any, metric: Any) -> bool:
        """Return whether a cell's runs can differ. A cell with nothing random in it runs once."""
        return True

    def helpers(self, generator: Any) -> Sequence[Method]:
        """Return the methods that a cell runs besides its generator and metric."""
        return ()

    def cell_prerequisites(self, data: Any, generator: Any, metric: Any, seeds: Iterable[str]) -> list[Prerequisite]:
        """Return the prerequisites of the runs with these seeds, besides those of the cell's methods."""
        return []


@dataclass(frozen=True, kw_only=True)
class FailureExperiment(Experiment, ABC):
    """A failure experiment searches for failing inputs. `findings` says how many of them it stores."""

    # What is stored of the failures: `all`, a `sample` or `none`.
    findings: KeptFindings = "sample"

    @abstractmethod
    def findings_bytes(self, data: Any, generator: Any) -> float:
        """Return about the most disk space that all the findings of one run can take."""


@dataclass(frozen=True)
class Procedure:
    """A procedure is an experiment with one generator and one metric. With a model, it makes a cell."""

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

    def seconds(self, data: Data, size: Size, runs: int) -> float:
        return self.experiment.seconds(data, size, self.generator, self.metric, runs)

    def check(self, data: Data) -> None:
        """Raise `InputError` if the methods do not suit the data or each other."""
        if data.regression and not self.experiment.takes_regression:
            raise InputError(f"{self.experiment.name} needs classes, and not a regression. List its `datasets`.")
        for method in self._methods:
            method.check(data)
        self.experiment.check_cell(data, self.generator, self.metric)
        learnt = {origin for each in self._methods for origin in each.fitted_on()}
        for each in (self.generator, *self.experiment.helpers(self.generator)):
            if isinstance(each, Attack) and each.origin in learnt:
                raise InputError(
                    f"The detector learns from {each.origin} outliers, so it cannot also judge that attack."
                )

    def is_random(self, data: Data) -> bool:
        return self.experiment.is_random(data, self.generator, self.metric)

    def prerequisites(self, data: Data, runs: Sequence[int], seed: int) -> list[Prerequisite]:
        own = self.experiment.cell_prerequisites(
            data, self.generator, self.metric, (self._seed(data, run, seed) for run in runs)
        )
        return [*own, *(each for method in self._methods for each in method.prerequisites(data))]

    def require_offers(self, subject: Subject) -> None:
        """Raise `Undefined` if the subject lacks something that one of the methods needs."""
        for method in (*self._methods, *self.experiment.helpers(self.generator)):
            subject.require(method)

    def _seed(self, data: Data, run: int, seed: int) -> str:
        # It knows nothing of the model or the methods, so that rivals meet the same conditions.
        return digest(seed, data.identity, self.experiment.name, run)

    def run(self, subject: Subject, status: Status, runs: Sequence[int], seed: int) -> Outcome:
        """Compute a batch of runs. If the cell is undefined, every measure is null with the cause."""
        try:
            if status == "diverged":
                raise Undefined(DIVERGED)
            self.require_offers(subject)
            seeds = {run: self._seed(subject.data, run, seed) for run in runs}
            return self.experiment.run(subject, self.generator, self.metric, seeds)
        except Undefined as cause:
            return Outcome([Row(run, each.name, None, str(cause)) for run in runs for each in self.measures()])
