"""Measure the failures, balance and worth for retraining of the suites that coverage metrics select."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.rowwise import entropy
from dlqa_core.data.images import Data, Images
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.labelling import accuracy_on
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row, adequacy_measures
from dlqa_core.generators.fuzzing.gates import CoverageGate
from dlqa_core.generators.pools.base import LabelledInputs, Pool
from dlqa_core.harness.judge import is_fault
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.manifold.classifier import entropy_in_bits
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.mcc import ManifoldCoverage
from dlqa_core.metrics.coverage.surprise import SurpriseBuckets
from dlqa_core.metrics.prioritisers.base import Prioritiser, order_of, prioritise
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_bytes, as_floats

_MEASURES = [
    Measure("failures_per_budget", "share", "higher", "failures per budget", ranked=True),
    Measure("failure_rate", "share", "higher", "failure rate"),
    Measure("suite_size", "count", None, "suite size"),
    Measure("failures_so_far", "count", "higher", "failures", is_curve=True),
    Measure("balance", "share", "higher", "balance"),
    Measure("balance_similarity", "share", "higher", "balance similarity", ranked=True),
    Measure("fault_rate", "share", None, "fault rate"),
    SECONDS,
]
_RETRAINED = Measure("retrained_accuracy", "share", "higher", "retrained accuracy", ranked=True)
_RETRAINED_ERROR = Measure("retrained_error", "target", "lower", "retrained mean absolute error")
_MOST_INPUTS, _CURVE_POINTS, _TARGET_BINS = 1_000_000, 20, 10
_GAPS_STORED, _POINTS_STORED = 12, 600


def divergence(first: Tensor, second: Tensor) -> float:
    """Return the Jensen-Shannon divergence between two histograms, in nats."""
    shares = torch.stack([each.double() / each.sum() for each in (first, second)])
    return max(0.0, float(entropy(shares.mean(dim=0)) - entropy(shares).mean()))


@dataclass(frozen=True, kw_only=True)
class SuiteBudget:
    """A selection's budget is the most tests that its suite may keep."""

    tests: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.tests <= _MOST_INPUTS, "tests", f"from 1 to {_MOST_INPUTS:,}", self.tests)


@dataclass(frozen=True, kw_only=True)
class Selection(Experiment):
    """Selection walks a pool, keeps each input that adds coverage, and measures what that suite is worth.

    It takes tables and regressions too. The metric `none` keeps everything, and is the baseline. Metrics cover all
    layers, and the buckets of `dsa` and `lsa` span the pool. Byun's pool is `{name: shifted, path: usps,
    with_test: true}`, and its NC is `raw_nc`. The measures are these:

    - `failures_per_budget` is the suite's failures over the budget, and ranks use it. `failure_rate` divides by
      `suite_size` instead, which flatters a criterion that stops early. `failures_so_far` is their curve.
    - `balance` is 1 less the Jensen-Shannon divergence, in bits, between the suite's classes (or ten bands of the
      target) and those of the training rows. `balance_similarity` is 1 less its root in nats, the form that matches the
      published figures.
    - `fault_rate` is that of the pool, and `adequacy` that of the suite.
    - `retrained_accuracy` and, in a regression, the mean absolute `retrained_error` come with `retrain_on`.
    """

    name = "selection"
    paper = "Byun 2022"
    method_choices = {  # noqa: RUF012
        "tables": MethodChoices((Pool,), (Metric,), ("clean",), ("none", "kmnc", "nbc")),
        "images": MethodChoices((Pool,), (Metric,), ("clean",), ("none", "mcc", "kmnc", "nbc")),
    }
    headline = ("failures_per_budget", "suite_size", "balance_similarity")
    rivals = ("metric",)
    takes_regression = True

    # The most inputs in the pool.
    inputs: int = 50_000
    # `{tests: N}`, the most in the suite.
    budget: SuiteBudget = SuiteBudget(tests=10_000)
    # `prioritised` walks the pool by entropy or, in a regression, by dropout.
    order: Literal["shuffled", "prioritised"] = "shuffled"
    # Also select this many from a third of the pool, train further with the model's recipe, and test on the rest.
    retrain_on: int = 0
    # The epochs of that training.
    epochs: int = 20

    def __post_init__(self) -> None:
        for key, least in (("inputs", 3), ("retrain_on", 0), ("epochs", 1)):
            value = getattr(self, key)
            require(least <= value <= _MOST_INPUTS, key, f"from {least} to {_MOST_INPUTS:,}", value)

    def check_cell(self, data: Data, generator: Pool, metric: Metric) -> None:
        if metric.direction == "minimise":
            raise InputError("A suite keeps what adds coverage, so its metrics cannot be minimised.", "metrics")

    def cell_prerequisites(
        self, data: Data, generator: Pool, metric: Metric, seeds: Iterable[str]
    ) -> list[Prerequisite]:
        return [each for seed in seeds for each in generator.prerequisites_for(self.inputs, seed)]

    def measures(self, generator: Pool, metric: Metric) -> list[Measure]:
        coverage = [Measure(each.name, each.unit, None, each.title) for each in adequacy_measures(metric)]
        retraining = [_RETRAINED, _RETRAINED_ERROR] if self.retrain_on else []
        return [*_MEASURES, *coverage, *retraining]

    def _suite(
        self, subject: Subject, metric: Metric, pool: LabelledInputs, most: int, seed: str
    ) -> tuple[LabelledInputs, float | None]:
        """Return a suite of up to `most` inputs that each add coverage, and its adequacy.

        A metric with no criterion keeps the first inputs, and has no adequacy.
        """
        if self.order == "prioritised":
            prioritiser = Prioritiser.named("dropout" if subject.data.regression else "entropy")()
            pool = pool.take(order_of(prioritise(subject, pool.inputs, [prioritiser], seed)[0]))
        if (criterion := metric.fitted(subject)) is None:
            return pool.take(slice(most)), None
        if isinstance(criterion, SurpriseBuckets):
            criterion = criterion.spanning(subject.model.traces(pool.inputs))
        gate, kept, seen = CoverageGate(criterion, subject.model.device), [], 0
        for trace in subject.model.traces(pool.inputs):
            kept.append(seen + gate.admit(trace, torch.ones_like(trace.predicted, dtype=torch.bool), most))
            seen, most = seen + len(trace.logits), most - len(kept[-1])
            if not most:
                break
        if not len(rows := torch.cat(kept)):
            raise Undefined("no input of the pool covers anything")
        return pool.take(rows), gate.adequacy()

    def run(self, subject: Subject, generator: Pool, metric: Metric, seeds: dict[int, str]) -> Outcome:
        ((run, seed),) = seeds.items()
        pool, started = generator.draw(subject, self.inputs, seed), clock(subject.model.device)
        suite, adequacy = self._suite(subject, metric, pool, self.budget.tests, seed)
        outcome = Outcome([Row(run, SECONDS.name, clock(subject.model.device) - started)])
        outcome.rows += [Row(run, "fault_rate", 1 - accuracy_on(subject.model, subject.data, pool))]
        outcome.rows += self._suite_rows(subject, suite, run)
        if metric.unit:
            outcome.rows.append(Row(run, "adequacy", adequacy))
        if self.retrain_on:
            outcome.rows += self._retraining_rows(subject, metric, pool, run, seed)
        if isinstance(metric, ManifoldCoverage) and not run:
            outcome.samples.update(_manifold_records(subject, metric, suite))
        return outcome

    def _suite_rows(self, subject: Subject, suite: LabelledInputs, run: int) -> Iterator[Row]:
        """Yield a suite's size, its failures, and how near its mix of labels is to that of the training rows."""
        found = is_fault(subject.model.scores(suite.inputs), suite.labels, subject.data.regression).cumsum(0).tolist()
        yield Row(run, "suite_size", len(found))
        yield Row(run, "failure_rate", found[-1] / len(found))
        yield Row(run, "failures_per_budget", found[-1] / self.budget.tests)
        for size in sorted(
            {math.ceil(self.budget.tests * (each + 1) / _CURVE_POINTS) for each in range(_CURVE_POINTS)}
        ):
            yield Row(run, "failures_so_far", found[min(size, len(found)) - 1], step=size)
        both = [suite.labels, suite.labels.new_tensor(subject.training.labels)]
        if subject.data.regression:  # whose targets are scaled to run from -1 to 1
            both = [((each[:, 0] + 1) * _TARGET_BINS / 2).long().clamp(0, _TARGET_BINS - 1) for each in both]
        nats = divergence(*(each.bincount(minlength=1 + int(torch.cat(both).max())) for each in both))
        yield from (Row(run, "balance", 1 - nats / math.log(2)), Row(run, "balance_similarity", 1 - math.sqrt(nats)))

    def _retraining_rows(
        self, subject: Subject, metric: Metric, pool: LabelledInputs, run: int, seed: str
    ) -> list[Row]:
        """Train further on a suite selected from a third of the pool, and measure the model on the rest."""
        third, regression = len(pool.labels) // 3, subject.data.regression
        try:
            if subject.origin is None or "a recipe" not in subject.offers:
                raise Undefined("skipped: training further needs the model's recipe")
            added, _ = self._suite(subject, metric, pool.take(slice(third)), self.retrain_on, seed)
            recipe, held_out = subject.origin.recipe | {"epochs": self.epochs}, pool.take(slice(third, None))
            model = subject.retrained(as_floats(added.inputs), added.labels, recipe, seed).model
            rows = [Row(run, _RETRAINED.name, accuracy_on(model, subject.data, held_out))]
        except Undefined as cause:
            return [Row(run, each.name, None, str(cause)) for each in (_RETRAINED, _RETRAINED_ERROR)]
        if regression:
            error = (model.scores(held_out.inputs) - held_out.labels).abs().mean().item()
            rows.append(Row(run, _RETRAINED_ERROR.name, error * regression.half_range))
        return rows

    def runs_per_batch(self, data: Data) -> int:
        return 1

    def seconds(self, data: Data, size: Size, generator: Pool, metric: Metric, runs: int) -> float:
        recipe = {"epochs": self.epochs, "batch_size": 64}
        retraining = size.training_seconds(len(data.train), recipe) if self.retrain_on else 0
        passes = 4 * min(self.inputs, len(data.test)) + len(data.train) / 2
        return runs * (0.01 + passes * size.forward_seconds + retraining)


def _manifold_records(
    subject: Subject[Images], metric: ManifoldCoverage, suite: LabelledInputs
) -> dict[str, list[dict[str, Any]]]:
    """Return samples of the coverage in the two dimensions that vary most, and images of what the suite lacks."""
    grid, training, own = metric.grid(subject), metric.training_codes(subject), metric.codes(subject, suite.inputs)
    variances = training.var(dim=0)
    shown = variances.argsort(descending=True)[:2].repeat(2)[:2]
    uncertainty = torch.zeros(_POINTS_STORED)
    if not subject.data.regression:
        probabilities = subject.model.scores(subject.model.stored(subject.data.train.inputs[:_POINTS_STORED])).softmax(
            dim=1
        )
        uncertainty = entropy_in_bits(probabilities)
    places = (grid.bins(training)[:, shown] * shown.new_tensor([1, grid.sections])).sum(dim=1)
    is_covered = torch.isin(grid.keys(training), grid.keys(own))
    covered, totals = (each.bincount(minlength=grid.sections**2) for each in (places[is_covered], places))
    plane = {
        "run": 0,
        "variances": variances.tolist(),
        "cuts": grid.cuts[shown].flatten().tolist(),
        "covered": (covered / totals.clamp(min=1)).tolist(),
        "points": training[:_POINTS_STORED, shown].flatten().tolist(),
        "uncertainty": uncertainty[: len(training)].tolist(),
    }
    points, counts = grid.gaps(training, own, 0 if metric.encoder else _GAPS_STORED)
    images: Any = (
        as_bytes(metric.manifold.autoencoder(subject).decode(points)).flatten(1).cpu().numpy() if len(points) else []
    )
    gaps = [
        {"run": 0, "training_images": count, "shape": list(subject.data.input_shape), "image": image}
        for count, image in zip(counts.tolist(), images, strict=True)
    ]
    return {"planes": [plane], "gaps": gaps}
