"""Sample the fitness landscape of a metric, from which the analysis tells how hard it is to search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.draws import Draws
from dlqa_core.base.errors import Undefined, require
from dlqa_core.base.hypercube import latin_hypercube
from dlqa_core.base.identity import random_stream
from dlqa_core.data.table import Table
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.harness.input_space import pick
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import Size

# The analysis computes all but the last from the stored samples.
_MEASURES = [
    Measure("fdc", "correlation", "lower", "fitness-distance correlation"),
    Measure("fdc_shuffled", "correlation", None, "FDC with the fitness shuffled"),
    Measure("correlation_length", "steps", "higher", "correlation length"),
    SECONDS,
]
_MOST_INPUTS = 10_000
_MOST_CODES_PER_BATCH = 4_000_000


@dataclass(frozen=True, kw_only=True)
class Landscape(Experiment):
    """Landscape analysis samples a metric's fitness along a random walk and over a Latin hypercube, once per run.

    The fitness of an input is its raw surprise under `lsa` and `dsa`, and otherwise the share of the targets that it
    hits alone. It is negated for a metric that is minimised. The measures are computed from the stored samples whenever
    the results are loaded:

    - `fdc`, the fitness-distance correlation (Jones and Forrest 1995), correlates fitness with the Hamming distance to
      the nearest best-known input, over the hypercube. Negative means helpful guidance. The best-known inputs are the
      fittest in all the runs of a cell, so adding runs can change the earlier runs' values. It is null where several of
      the sampled inputs, and over 1% of them, tie as the best, since ties alone give a strong correlation.
    - `fdc_shuffled` is its control: the same with the fitness shuffled among the inputs. Only the difference shows
      guidance.
    - `correlation_length` is `-1 / ln|r|`, for the lag-1 autocorrelation r of the walk, with `|r|` capped at 0.999.
      Higher is smoother, and independent noise gives about 0.38 on a walk of 100.

    A sample with constant fitness gives null. That is always so for `tknc` and `tknp`.
    """

    name = "landscape"
    paper = "Du and Chen 2024"
    method_choices = {"tables": MethodChoices((), (Metric,), (), ("nc", "nbc", "snac", "lsa", "dsa"))}  # noqa: RUF012

    # The inputs in the Latin hypercube, up to 10,000.
    points: int = 100
    # The inputs in the walk, up to 10,000. It starts at a random test row, steps one column that is not sensitive at a
    # time, and turns back at bounds.
    walk_length: int = 100

    def __post_init__(self) -> None:
        for key, count in (("points", self.points), ("walk_length", self.walk_length)):
            require(3 <= count <= _MOST_INPUTS, key, f"from 3 to {_MOST_INPUTS:,}", count)

    def measures(self, generator: None, metric: Metric) -> list[Measure]:
        return _MEASURES

    def run(self, subject: Subject, generator: None, metric: Metric, seeds: dict[int, str]) -> Outcome:
        criterion = metric.fitted(subject)
        if criterion is None:
            raise Undefined(f"the metric {metric.name} gives no fitness")
        started = clock(subject.model.device)
        inputs = torch.cat(
            [self._hypercubes(subject, [*seeds.values()]), self._walks(subject, [*seeds.values()])], dim=1
        )
        # Frozen columns keep the values of the real row that the run's walk starts from.
        frozen = subject.space.frozen
        inputs[..., frozen] = inputs[:, self.points, frozen].unsqueeze(1)
        fitness = torch.cat([criterion.fitness(trace) for trace in subject.model.traces(inputs.flatten(0, 1))])
        fitness = fitness.where(fitness.isfinite(), torch.nan) * (-1 if metric.direction == "minimise" else 1)
        samples = [
            {
                "run": run,
                "points": codes[: self.points].ravel(),
                "fitness": values[: self.points],
                "walk": codes[self.points :].ravel(),
                "walk_fitness": values[self.points :],
            }
            for run, codes, values in zip(
                seeds, inputs.short().cpu().numpy(), fitness.view(len(seeds), -1).cpu().numpy(), strict=True
            )
        ]
        seconds = (clock(subject.model.device) - started) / len(seeds)
        return Outcome([Row(run, SECONDS.name, seconds) for run in seeds], {"landscapes": samples})

    def _hypercubes(self, subject: Subject, seeds: Sequence[str]) -> Tensor:
        """Return each run's Latin hypercube of coded rows, shaped (runs, points, columns)."""
        columns = len(subject.data.columns)
        cubes = np.stack([latin_hypercube(self.points, columns, random_stream("hypercube", seed)) for seed in seeds])
        return subject.space.at(torch.from_numpy(cubes).to(subject.model.device))

    def _walks(self, subject: Subject, seeds: Sequence[str]) -> Tensor:
        """Return each run's random walk from a test row, shaped (runs, walk_length, columns)."""
        draws, rows = Draws(seeds, "walk", subject.model.device), subject.data.test.inputs
        walk = [subject.model.as_inputs(rows[pick(draws.uniform(), len(rows)).cpu().numpy()])]
        for uniform in draws.uniform(self.walk_length - 1, 2).unbind(1):
            walk.append(subject.space.nudge(walk[-1], uniform))
        return torch.stack(walk, dim=1)

    def runs_per_batch(self, data: Table) -> int:
        return max(1, min(100, _MOST_CODES_PER_BATCH // ((self.points + self.walk_length) * len(data.columns))))

    def seconds(self, data: Table, size: Size, generator: None, metric: Metric, runs: int) -> float:
        per_input = size.forward_seconds + metric.seconds_per_input(size.neurons)
        return self.walk_length * 1e-4 + runs * (5e-4 + (self.points + self.walk_length) * per_input)
