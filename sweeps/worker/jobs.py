"""A job is what the driver asks of a worker, and reports are what comes back. One job is one Ray Tune trial."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dlqa_core.base.identity import digest
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.outcome import Outcome
from dlqa_core.experiments.training import ModelConfig
from dlqa_core.harness.health import Health, Status
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.models.base import Architecture
from dlqa_core.models.checkpoints import Checkpoint
from dlqa_core.models.for_images import ImageArchitecture
from dlqa_core.models.space import Recipe

# A training that is shorter than this makes no checkpoint.
SECONDS_BETWEEN_CHECKPOINTS = 10.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """A job is a piece of work with one architecture on one dataset."""

    stage: ClassVar[str]

    data_id: str
    architecture: Architecture
    # An estimate, for one core.
    seconds: float


@dataclass(frozen=True, kw_only=True, eq=False)
class StackJob(Job, ABC):
    """A stack job trains networks together. A network for images trains alone, and reports checkpoints."""

    checkpoint_interval: float = field(default_factory=lambda: SECONDS_BETWEEN_CHECKPOINTS)

    @property
    @abstractmethod
    def recipes(self) -> dict[str, Recipe]:
        """Return each network's recipe, by an identity of its training."""

    @property
    def checkpoint_id(self) -> str | None:
        """Return the id under which the job's checkpoint is stored, or None if it makes none."""
        is_resumable = isinstance(self.architecture, ImageArchitecture) and self.architecture.is_trained_here
        return next(iter(self.recipes)) if is_resumable and len(self.recipes) == 1 else None


@dataclass(frozen=True)
class Candidate:
    """A candidate is a tuning trial's recipe, with its epochs cut to those of a rung."""

    trial: int
    recipe: Recipe
    seed: str


@dataclass(frozen=True, kw_only=True, eq=False)
class TuningJob(StackJob):
    """A tuning job trains and scores one stack of candidates."""

    stage = "tuning"

    tuning_id: str
    candidates: list[Candidate]

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {f"{self.tuning_id}-{digest(each.seed, each.recipe)}": each.recipe for each in self.candidates}


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingJob(StackJob):
    """A training job trains one stack of models together."""

    stage = "training"

    # One stack, by model id.
    models: dict[str, ModelConfig]
    # Of a planned stack that kept killing its worker.
    is_part: bool = False

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {model_id: config.recipe for model_id, config in self.models.items()}


@dataclass(frozen=True)
class RunBatch:
    """A batch is those runs of one cell that are computed together."""

    procedure_id: str
    procedure: Procedure
    runs: tuple[int, ...]
    seconds: float


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelJob(Job):
    """A model job works on one trained model, whose weights come with it."""

    model_id: str
    config: ModelConfig
    # By their keys, the ids under which its prerequisites are stored.
    shared: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class BuildJob(ModelJob):
    """A build job makes one prerequisite, which is then stored under `shared_id`."""

    stage = "prerequisites"

    prerequisite: Prerequisite
    shared_id: str


@dataclass(frozen=True, kw_only=True, eq=False)
class CellsJob(ModelJob):
    """A cells job runs batches of one model's cells, in order."""

    stage = "cells"

    status: Status
    seed: int
    batches: list[RunBatch]
    # For each batch, in seconds.
    time_limit: float | None
    # Report after every batch, so that if the worker dies, the batch that it was on is known.
    reports_each: bool


@dataclass(frozen=True)
class CellResult:
    """A cell result is the outcome of some runs of one cell, or of a model's training."""

    model_id: str
    procedure_id: str
    runs: tuple[int, ...]
    status: Status
    outcome: Outcome


@dataclass(frozen=True)
class JobFailure:
    """A job failure says why one `batch` of a cells job failed, or one model of a stack, or else a whole job."""

    cause: str
    traceback: str = ""
    batch: RunBatch | None = None
    model_id: str | None = None


@dataclass
class JobReport:
    """A job report is what one step of a job returns. A cells job reports its batches in order, about once a second."""

    last: bool = True
    results: list[CellResult] = field(default_factory=list)
    weights: dict[str, bytes] = field(default_factory=dict)
    built: bytes | None = None
    checkpoint: Checkpoint | None = None
    scores: list[Health] = field(default_factory=list)
    failures: list[JobFailure] = field(default_factory=list)
    # For the user, such as a fallback that was taken.
    notices: set[str] = field(default_factory=set)
    # Who did the work, on what, and how it went; for the log and the manifest.
    worker: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    # The ids of the models that the worker now holds, the latest last.
    loaded: tuple[str, ...] = ()

    @property
    def megabytes(self) -> float:
        """Return about how large the report is, from its files and its arrays."""
        files = [*self.weights.values(), self.built or b"", self.checkpoint.content if self.checkpoint else b""]
        files += [content for each in self.results for content in each.outcome.weights.values()]
        tables = [records for each in self.results for records in each.outcome.samples.values() if records]
        arrays = sum(len(own) * getattr(value, "nbytes", 0) for own in tables for value in own[0].values())
        return (sum(map(len, files)) + arrays) / 1e6
