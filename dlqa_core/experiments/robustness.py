"""Measure how well a model withstands adversarial attacks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import Undefined
from dlqa_core.base.rowwise import first_of_each, norms
from dlqa_core.data.images import Images
from dlqa_core.experiments import familiarity, image_examples
from dlqa_core.experiments.base import FailureExperiment, MethodChoices
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row, adequacy_measures
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.budget import AttackBudget
from dlqa_core.generators.attacks.runner import AttackResult, AttackRunner
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.loss.base import LossMetric
from dlqa_core.models.base import Size

_MEASURES = [
    Measure("robust_accuracy", "share", "lower", "robust accuracy", ranked=True),
    Measure("clean_accuracy", "share", None, "clean accuracy"),
    Measure("success_rate", "share", "higher", "success rate"),
    Measure("failures", "count", "higher", "distinct failures"),
    Measure("l2_distance", "pixel ranges", "lower", "L2 distance"),
    Measure("epsilon", "share", None, "epsilon"),
    Measure("queries", "count", "lower", "queries"),
    SECONDS,
]
_MOST_BYTES_KEPT = 100_000_000
_NOTHING_FOUND = "no failure was found"


@dataclass(frozen=True, kw_only=True)
class Robustness(FailureExperiment):
    """Robustness testing attacks test images, changing no pixel by more than `epsilon` of its range.

    Only seeds that the model gets right are attacked. The judge predicts each reported failure again, and counts it if
    it is a legal image within the bound, and wrong by more than rounding (1e-5 of the largest logit). For `margin_pgd`,
    any wrong prediction counts. A metric measures the failures and does not guide the attack, so the cells of several
    metrics share one attack, and each reports its whole `seconds`. The measures are these:

    - `robust_accuracy` is the share of the inputs that the model gets right and that have no failure within epsilon. It
      is an upper bound.
    - `clean_accuracy` is the share that it gets right, and `success_rate` the share of those with any failure.
    - `failures` counts the distinct failures, and `l2_distance` is their mean distance from their seeds.
    - `queries` counts the inputs that the attack sent through the model, with or without a gradient.
    - `zol` and `fol` are means over the failures, and `adequacy` is their coverage as one suite.
    """

    name = "robustness"
    paper = "Chen et al. 2023"
    method_choices = {"images": MethodChoices((Attack,), (LossMetric, Metric), ("fgsm", "pgd"), ("none",))}  # noqa: RUF012
    headline = ("robust_accuracy", "failures")

    # The largest change of a pixel, as a share of its range. By default the dataset's own.
    epsilon: float | None = None
    # The test images, which are drawn afresh for each run and are the same for every attack.
    inputs: int = 1000
    # `{queries: N}` or `{seconds: S}`, for all of a run's inputs together. Images are attacked in batches, and a run is
    # null if its budget leaves a whole batch without a query.
    budget: AttackBudget | None = None
    # A seed with this many failures is finished. At most 1,000.
    failures_per_input: int = 10
    # Also count the failures that this detector finds familiar.
    detector: Detector | None = None

    def __post_init__(self) -> None:
        self._runner(0)

    def _runner(self, usual_epsilon: float) -> AttackRunner:
        epsilon = usual_epsilon if self.epsilon is None else self.epsilon
        return AttackRunner(
            epsilon=epsilon, inputs=self.inputs, budget=self.budget, failures_per_input=self.failures_per_input
        )

    def check_cell(self, data: Images, generator: Attack, metric: LossMetric | Metric) -> None:
        self._runner(data.epsilon).check(generator, data.test)

    def is_random(self, data: Images, generator: Attack, metric: LossMetric | Metric) -> bool:
        return generator.is_random or self.inputs < len(data.test)

    def measures(self, generator: Attack, metric: LossMetric | Metric) -> list[Measure]:
        common = [*_MEASURES, *familiarity.measures(self.detector)]
        if isinstance(metric, LossMetric):
            return [*common, Measure(metric.name, "nats", None, f"mean {metric.name.upper()}")]
        return [*common, *adequacy_measures(metric)]

    def run(
        self, subject: Subject[Images], generator: Attack, metric: LossMetric | Metric, seeds: dict[int, str]
    ) -> Outcome:
        ((run, seed),) = seeds.items()
        data, runner = subject.data, self._runner(subject.data.epsilon)
        found, seconds = _attacked(subject, runner, generator, seed, wants_strongest=isinstance(metric, LossMetric))
        originals = found.seeds(subject, data.test)
        right, note = int(found.is_right.sum()), "; ".join(found.notes) or None

        def row(measure: str, value: float | Tensor, exists: bool = True, cause: str = _NOTHING_FOUND) -> Row:
            return Row(run, measure, float(value), note) if exists else Row(run, measure, None, cause)

        rows = [
            row("robust_accuracy", int(found.withstood.sum()) / len(found.rows)),
            row("clean_accuracy", right / len(found.rows)),
            row("success_rate", len(found.source.unique()) / max(right, 1), right > 0, "the model gets no input right"),
            row("failures", len(originals)),
            row("l2_distance", norms(found.inputs - originals).mean(), len(originals) > 0),
            row("epsilon", runner.epsilon),
            row("queries", found.queries),
            row("seconds", seconds),
            *familiarity.rows(self.detector, subject, found.inputs, run),
        ]
        if isinstance(metric, LossMetric):
            radius, _ = generator.reach(runner.epsilon)
            values = metric.of(subject.model, found.inputs.clone(), found.labels, originals, radius, generator.norm)
            rows.append(row(metric.name, values.mean(), len(values) > 0))
        elif metric.unit is not None:
            try:
                rows.append(row("adequacy", metric.adequacy(subject, found.inputs.clone())))  # it may change them
            except Undefined as cause:
                rows.append(row("adequacy", 0, False, f"{metric.name} is undefined: {cause}"))
        shown = examples(subject, found, run, image_examples.how_many(data, run))
        samples = image_examples.image_samples(self.findings, shown, lambda: _records(subject, found, run, slice(None)))
        return Outcome(rows, samples)

    def findings_bytes(self, data: Images, generator: Attack) -> float:
        failures = min(self.inputs, len(data.test)) * (self.failures_per_input if generator.is_fuzzer else 1)
        # Four bytes for a pixel of the failure, and one for its seed's.
        return 5 * failures * data.test.inputs[0].size

    def runs_per_batch(self, data: Images) -> int:
        return 1  # its inputs already fill a batch

    def seconds(self, data: Images, size: Size, generator: Attack, metric: LossMetric | Metric, runs: int) -> float:
        return runs * self._runner(data.epsilon).seconds(generator, data.test, size.forward_seconds)


def _attacked(
    subject: Subject[Images], runner: AttackRunner, attack: Attack, seed: str, *, wants_strongest: bool
) -> tuple[AttackResult, float]:
    """Return an attack's result and seconds. No metric guides it, so the latest attack's runs serve every metric."""
    kept: dict[object, dict[object, tuple[AttackResult, float]]] = subject.remember("latest attack", dict)
    if (key := (runner, attack.cache_key)) not in kept:
        kept.clear()
    runs = kept.setdefault(key, {})
    if (seed, wants_strongest) in runs:
        return runs[seed, wants_strongest]
    started = clock(subject.model.device)
    found = runner.run(attack, subject, subject.data.test, seed, wants_strongest=wants_strongest)
    result = found, clock(subject.model.device) - started
    if sum(each.inputs.nbytes for each, _ in (result, *runs.values())) <= _MOST_BYTES_KEPT:
        runs[seed, wants_strongest] = result
    return result


def examples(subject: Subject[Images], found: AttackResult, run: int, count: int) -> list[dict[str, object]]:
    """Return a record of the first failure of each of the first `count` seeds that have one."""
    first = first_of_each(found.source)
    return _records(subject, found, run, first[found.source[first].argsort()[:count]])


def _records(subject: Subject[Images], found: AttackResult, run: int, which: slice | Tensor) -> list[dict[str, object]]:
    rows = torch.from_numpy(found.rows)[found.source[which].cpu()]
    columns = (each[which] for each in (found.inputs, found.labels, found.predicted, found.found_at))
    seeds = found.seeds(subject, subject.data.test, which)
    return image_examples.image_records(subject.data, run, rows, seeds, *columns)
