"""Measure how early prioritisers put a pool's faults, and what labelling their first inputs is worth."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import Undefined, require
from dlqa_core.data.images import Data
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.labelling import Labelling, accuracy_on
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.generators.pools.base import LabelledInputs, Pool
from dlqa_core.harness.judge import is_fault
from dlqa_core.harness.losses import of_class
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.apfd import apfd_measures, found_in_first, risk, severities
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, order_of, read_once
from dlqa_core.metrics.prioritisers.deeplogic import DeepLogic
from dlqa_core.models.base import Size

_PERCENTS, _CURVE = (10, 25, 50), (0, 1, 2, *range(5, 101, 5))
_OF_ORDER = [
    Measure("apfd_normalised", "share", "higher", "normalised APFD", ranked=True),
    Measure("apfd", "share", "higher", "APFD"),
    Measure("apfd_best", "share", None, "best APFD"),
    Measure("ratio_to_ideal", "share", "higher", "ratio to ideal"),
    Measure("rda", "severity", "lower", "RDA"),
    Measure("rda_best", "severity", None, "best RDA"),
    *(Measure(f"faults_in_first_{each}", "share", "higher", f"faults in the first {each}%") for each in _PERCENTS),
]
_OTHERS = [
    Measure("fault_rate", "share", None, "fault rate"),
    Measure("faults_found", "share", "higher", "faults found", is_curve=True),
    SECONDS,
]
_OF_RETRAINING = [
    Measure("held_out_accuracy", "share", None, "held-out accuracy"),
    Measure("retrained_accuracy", "share", "higher", "retrained accuracy", ranked=True),
    Measure("gain_over_random", "share", "higher", "gain over random labelling"),
]
_OF_LOGIC = [
    Measure("logic_units", "count", None, "logic units per input"),
    Measure("change_rate", "share", None, "change rate"),
]
_CHOICES = MethodChoices(
    (Pool,), (Prioritiser,), ("clean",), ("deeplogic", "deepgini", "entropy", "mcp", "dropout", "dsa", "lsa", "random")
)
_MOST_INPUTS = 1_000_000
_MOST_CLASSES_STORED = 100
_MOST_BYTES_KEPT = 50_000_000
_USUAL_RECIPE = {"epochs": 10, "batch_size": 64}


@dataclass(frozen=True, kw_only=True)
class Prioritisation(Experiment):
    """Prioritisation orders a pool without seeing its labels, and measures how early the faults come.

    A fault is a misclassified input or, in a regression, one whose error passes the threshold. With no fault, every
    measure of an order is null. Prioritisers that read only the outputs share one pass, whose time counts in the
    `seconds` of each. The measures are these:

    - `apfd` is the classic average percentage of faults detected, and `apfd_best` is what the ideal order reaches. With
      30% faults that is only 0.85.
    - `apfd_normalised` is 1 for the ideal order, 0.5 for a random one and 0 for the worst. Ranks use it.
    - `ratio_to_ideal` is Byun's area under the fault curve over that of the ideal order. A random order gets about 1 /
      (2 - `fault_rate`).
    - `rda` is the mean over the faults of severity times relative position, and lower is better. The severity is 5, 10
      or 100, as the true class comes second, third or later. `rda_best` is that of the ideal order.
    - `faults_in_first_10`, `_25` and `_50` are the shares of the faults in that percentage of the order. `faults_found`
      is the whole curve.
    - `held_out_accuracy`, `retrained_accuracy` and `gain_over_random` come with `label_share`. They are the accuracy
      before and after, and the gain over as many random inputs under the same training seed.
    - `logic_units` is the mean number of DeepLogic's units. `change_rate` is the share of a mixed pool's successful
      attacks whose clean input is unusually far from the new class's units.
    """

    name = "prioritisation"
    paper = "Lin et al. 2024; Byun 2022"
    method_choices = {"tables": _CHOICES, "images": _CHOICES}  # noqa: RUF012
    headline = ("apfd_normalised", "apfd", "apfd_best")
    rivals = ("metric",)
    takes_regression = True

    # The size of a pool, which is drawn afresh for each run.
    inputs: int = 10_000
    # Label the first inputs, as many as this share of the training rows, and train again from scratch. As many inputs
    # again, or else half of the source, are held out.
    label_share: float = 0.0

    def __post_init__(self) -> None:
        require(2 <= self.inputs <= _MOST_INPUTS, "inputs", f"from 2 to {_MOST_INPUTS:,}", self.inputs)
        require(0 <= self.label_share <= 1, "label_share", "from 0 to 1", self.label_share)

    def _labelling(self, pool: Pool, seed: str) -> Labelling | None:
        return Labelling(pool=pool, inputs=self.inputs, share=self.label_share, seed=seed) if self.label_share else None

    def is_random(self, data: Data, generator: Pool, metric: Prioritiser) -> bool:
        return metric.is_random or bool(self.label_share) or not generator.is_always_whole(data, self.inputs)

    def cell_prerequisites(
        self, data: Data, generator: Pool, metric: Prioritiser, seeds: Iterable[str]
    ) -> list[Prerequisite]:
        needed: list[Prerequisite] = []
        for each in seeds:
            labelling = self._labelling(generator, each)
            needed += (
                [labelling, *labelling.prerequisites(data)]
                if labelling
                else generator.prerequisites_for(self.inputs, each)
            )
        return needed

    def measures(self, generator: Pool, metric: Prioritiser) -> list[Measure]:
        measures = [*_OF_ORDER, *_OTHERS]
        if self.label_share:
            measures += _OF_RETRAINING
        if isinstance(metric, DeepLogic):
            measures += _OF_LOGIC
        return measures

    def run(self, subject: Subject, generator: Pool, metric: Prioritiser, seeds: dict[int, str]) -> Outcome:
        ((run, seed),) = seeds.items()
        labelling = self._labelling(generator, seed)
        pool, held_out = labelling.parts(subject) if labelling else (generator.draw(subject, self.inputs, seed), None)
        started, blind = clock(subject.model.device), subject.blind()
        scores = None
        if not metric.extractor(blind):
            scores, seconds = _shared_scores(subject, (self, generator.cache_key, seed), pool.inputs)
            started = clock(subject.model.device) - seconds
        (seen,) = read_once(blind, pool.inputs, [metric], seed, scores)
        if not seen.scores.isfinite().all():
            raise Undefined("the model's outputs are not finite on some inputs")
        order = order_of(metric.score(blind, seen))
        outcome = Outcome([Row(run, SECONDS.name, clock(subject.model.device) - started)])
        outcome.rows += _order_rows(subject, seen.scores[order], pool.labels[order], run)
        if labelling and held_out:
            outcome.rows += _retraining_rows(subject, labelling, order, held_out, run)
        if isinstance(metric, DeepLogic):
            outcome.rows += _logic_rows(blind, metric, pool, seen, run)
            outcome.samples["logic"] = [] if run else _logic_records(blind, metric)
        return outcome

    def runs_per_batch(self, data: Data) -> int:
        return 1

    def seconds(self, data: Data, size: Size, generator: Pool, metric: Prioritiser, runs: int) -> float:
        fitting = len(data.train) * size.forward_seconds if "activations" in metric.needs else 0
        retraining = size.training_seconds(len(data.train), _USUAL_RECIPE) if self.label_share else 0
        return runs * (0.01 + fitting / 2 + 2 * min(self.inputs, len(data.test)) * size.forward_seconds + retraining)


def _shared_scores(subject: Subject, pool_key: Hashable, inputs: Tensor) -> tuple[Tensor, float]:
    """Return a pool's scores from one pass that the prioritisers share, and its seconds, which count for each."""
    kept: dict[Hashable, tuple[Tensor, float]] = subject.remember("scores of pools", dict)
    if pool_key not in kept:
        if sum(scores.nbytes for scores, _ in kept.values()) > _MOST_BYTES_KEPT:
            kept.clear()
        started = clock(subject.model.device)
        kept[pool_key] = subject.model.scores(inputs), clock(subject.model.device) - started
    scores, seconds = kept[pool_key]
    return scores.clone(), seconds  # a user's prioritiser may change it


def _order_rows(subject: Subject, scores: Tensor, labels: Tensor, run: int) -> Iterator[Row]:
    """Yield the measures of how early the faults come. `scores` and `labels` are in the prioritised order."""
    faults = is_fault(scores, labels, subject.data.regression)
    yield Row(run, "fault_rate", faults.double().mean().item())
    if not faults.any():
        yield from (Row(run, each.name, None, "the pool has no fault") for each in _OF_ORDER)
        return
    for name, value in apfd_measures(faults).items():
        yield Row(run, name, value, "every input is a fault" if value is None else None)
    if subject.data.regression:
        yield from (Row(run, name, None, "a severity needs classes") for name in ("rda", "rda_best"))
    else:
        severity = severities(scores, labels)
        yield from (Row(run, "rda", risk(severity)), Row(run, "rda_best", risk(severity.sort(descending=True).values)))
    yield from (Row(run, f"faults_in_first_{each}", found_in_first(faults, each)) for each in _PERCENTS)
    yield from (Row(run, "faults_found", found_in_first(faults, each), step=each) for each in _CURVE)


def _retraining_rows(
    subject: Subject, labelling: Labelling, order: Tensor, held_out: LabelledInputs, run: int
) -> list[Row]:
    """Return the held-out accuracy before and after labelling in `order`, and the gain over a random order."""
    try:
        at_random = subject.shared(labelling)["accuracy"].item()
        before, after = accuracy_on(subject.model, subject.data, held_out), labelling.accuracy_after(subject, order)
    except Undefined as cause:
        return [Row(run, each.name, None, str(cause)) for each in _OF_RETRAINING]
    return [
        Row(run, each.name, value)
        for each, value in zip(_OF_RETRAINING, (before, after, after - at_random), strict=True)
    ]


def _logic_rows(
    subject: Subject, method: DeepLogic, pool: LabelledInputs, seen: UnlabelledInputs, run: int
) -> Iterator[Row]:
    """Yield DeepLogic's own measures: the logic units per input and, for an attacked pool, the change rate."""
    logic, predicted = method.logic(subject), seen.scores.argmax(dim=1)
    yield Row(run, "logic_units", logic.units(seen.kept).sum(dim=1).double().mean().item())
    if pool.originals is not None:
        wrong = (predicted != pool.labels).nonzero().squeeze(1)
        (clean,) = read_once(subject, pool.originals[wrong], [method], "")
        was_right = clean.scores.argmax(dim=1) == pool.labels[wrong]
        changed = of_class(logic.distances(logic.units(clean.kept)), predicted[wrong])[was_right] > logic.usual_distance
        yield (
            Row(run, "change_rate", changed.double().mean().item())
            if len(changed)
            else Row(run, "change_rate", None, "no attack succeeded")
        )


def _logic_records(subject: Subject, method: DeepLogic) -> list[dict[str, Any]]:
    """Return a record per class of its logic units, their frequencies, and its correlations with the classes."""
    logic, words = method.logic(subject), subject.data.label.words[:_MOST_CLASSES_STORED]
    correlations = 1 - logic.distances(logic.class_units)[:, : len(words)]
    return [
        {
            "run": 0,
            "class": word,
            "units": units.nonzero().flatten().tolist(),
            "k": logic.count,
            "correlations": correlation.tolist(),
            "frequencies": torch.sort(frequencies, descending=True).values.tolist(),
        }
        for word, units, correlation, frequencies in zip(
            words, logic.class_units, correlations, logic.frequencies, strict=False
        )
    ]
