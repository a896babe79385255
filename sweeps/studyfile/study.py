"""A `Study` holds a checked study file, with every default filled in."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from dlqa_core.base.errors import Place, require
from dlqa_core.base.identity import digest
from dlqa_core.contexts.base import Context
from dlqa_core.data.declaration import Partition
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.table import Modality
from dlqa_core.data.table_files import Format
from dlqa_core.models.base import Architecture
from dlqa_core.models.space import Space
from sweeps.studyfile.combinations import Combinations
from sweeps.studyfile.search import SearchEntry
from sweeps.studyfile.stopping_rule import MOST_RUNS, StoppingRule

MOST_TUNING_TRIALS = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Options are the top-level keys of a study file that apply to the whole study."""

    # It names the default result folder. By default the file's name.
    name: str = ""
    # It decides the split, the settings, the training and every run.
    seed: int = 0
    # The runs of each cell, or a stopping rule. A cell with nothing random in it runs once.
    runs: int = 30
    # What counts as one piece of evidence when models are compared: each model's mean, or each run.
    unit: Literal["model", "run"] = "model"
    # A cell that takes longer fails. Where its runs need several batches, it holds for each. Native code that waits
    # while it holds the GIL is not counted, so such a cell may run up to 30 s past the limit.
    time_limit_seconds: float | None = None

    def __post_init__(self) -> None:
        limit = self.time_limit_seconds
        require(limit is None or 0 < limit <= 1e8, "time_limit_seconds", "above 0 and at most 1e8", limit)
        require(1 <= self.runs <= MOST_RUNS, "runs", f"from 1 to {MOST_RUNS:,}", self.runs)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Tuning says how many recipes are tried for each model's baseline. With no trials, the default is used.

    1. Optuna proposes a `generation` of recipes at a time. The first are a Latin hypercube, and later ones come from
       its TPE sampler, which favours recipes like the best so far. The size is fixed so that the result does not depend
       on the number of workers.
    2. Poor recipes stop early. All train for a ninth of their epochs, the best third for a third, and the best third of
       those in full. The validation loss decides this, because early accuracy cannot tell a network that is learning
       from one that has not moved. An estimator is fitted once.
    3. With `objective: log_loss`, the lowest validation loss wins; in a regression, that is the mean absolute error.
       The default recipe, clipped to the space, always competes, and so does every shortened recipe that lies in the
       space.
    4. With `objective: accuracy`, the most accurate of the fully trained recipes wins. A one-class model must lead by
       two points.
    """

    # How many recipes are tried.
    trials: int = 0
    # Optuna proposes this many recipes at a time, however many workers there are.
    generation: int = 10
    # What the winner is best at, on rows that it was not trained on. We recommend `log_loss`.
    objective: Literal["accuracy", "log_loss"] = "accuracy"

    def __post_init__(self) -> None:
        require(0 <= self.trials <= MOST_TUNING_TRIALS, "trials", f"from 0 to {MOST_TUNING_TRIALS:,}", self.trials)
        require(self.generation >= 1, "generation", "at least 1", self.generation)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An entry is one item of a study file's lists.

    `alias` names it in the results, `resolved` is how a study file would give it in full, and `place` is where the file
    has it.
    """

    alias: str
    resolved: dict[str, Any]
    place: Place


@dataclass(frozen=True, kw_only=True)
class DatasetEntry(Entry):
    """A dataset entry says which data to load, and which role each column plays."""

    name: str
    modality: Modality
    sensitive: tuple[str | Partition, ...] | None
    drop: tuple[str, ...]
    freeze: tuple[str, ...]
    max_rows: int | None
    # For the user's own file.
    path: Path | None
    form: Format
    label: str
    positive: object
    one_hot: bool
    image_format: ImageFormat
    # What is to be predicted: `task`, `error_threshold`, `rotate` and `classes`, where they are given.
    task: dict[str, Any]
    # In place of a file, the user's DataFrame, or the coded table that a result folder made of one.
    frame: pd.DataFrame | None = None
    coded: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ModelEntry(Entry):
    """A model entry is an architecture with the space of its hyperparameters."""

    architecture: Architecture
    space: Space


@dataclass(frozen=True, kw_only=True)
class ContextEntry(Entry):
    """A context entry is a context with its settings (a count or a list), each trained `replicas` times."""

    context: Context
    settings: int | list[dict[str, Any]]
    replicas: int


@dataclass(frozen=True, kw_only=True)
class ExperimentEntry(Entry):
    """An experiment entry says where an experiment applies, and what it combines on each kind of data."""

    # The aliases that it applies to.
    datasets: tuple[str, ...]
    models: tuple[str, ...]
    combinations: dict[Modality, Combinations]


@dataclass(frozen=True, kw_only=True)
class Study:
    """A study holds all that a study file says."""

    options: Options
    # With one, `options.runs` is the most that a cell gets.
    stopping: StoppingRule | None
    tuning: Tuning
    # With one, `contexts` has only the context that it searches.
    search: SearchEntry | None
    datasets: list[DatasetEntry]
    models: list[ModelEntry]
    contexts: list[ContextEntry]
    experiments: list[ExperimentEntry]

    @property
    def resolved(self) -> dict[str, Any]:
        """Return the keys of the study's file that are not lists of entries."""
        content = asdict(self.options) | {"tuning": asdict(self.tuning)}
        if self.stopping:
            content["runs"] = {key: value for key, value in vars(self.stopping).items() if value is not None}
        return content

    def plain_twins(self) -> dict[str, str | None]:
        """Return, by the alias of each mitigated model, that of the same model without the mitigation, or None."""
        keys = {each.alias: digest(each.architecture.plain.identity(), each.space.written()) for each in self.models}
        plain = {keys[each.alias]: each.alias for each in self.models if each.architecture.plain is each.architecture}
        mitigated = [each.alias for each in self.models if each.architecture.plain is not each.architecture]
        return {alias: plain.get(keys[alias]) for alias in mitigated}

    def experiments_on(self, dataset: DatasetEntry, model: ModelEntry) -> list[ExperimentEntry]:
        return [each for each in self.experiments if dataset.alias in each.datasets and model.alias in each.models]
