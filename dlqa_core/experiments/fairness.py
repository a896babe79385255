"""Measure how many individual discriminatory instances (IDIs) a generator finds, guided by a metric or not."""

import dataclasses
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dlqa_core.base.devices import clock, is_host
from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.data.images import Data, Images
from dlqa_core.experiments import familiarity, findings, translation
from dlqa_core.experiments.base import Experiment, FailureExperiment, MethodChoices
from dlqa_core.experiments.discrimination import DiscriminationCounts, search_images, search_rows
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row, adequacy_measures
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.surprise_guidance import SurpriseGuide
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.surprise import SurpriseBuckets
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.models.base import Size

log = logging.getLogger(__name__)

_MEASURES = [
    Measure("idi_percent", "percent", "higher", "IDI %", ranked=True),
    Measure("idi_percent_of_checks", "percent", "higher", "IDIs as a % of all checks"),
    Measure("idis", "count", "higher", "distinct IDIs"),
    Measure("checks", "count", None, "checks"),
    Measure("distinct_checks", "count", "higher", "distinct checks"),
    Measure("queries", "count", "lower", "queries"),
    Measure("setup_queries", "count", "lower", "set-up queries"),
    SECONDS,
]

_NOT_FINITE = "the model's outputs are not finite on generated inputs"
_ILLEGAL = "some inputs were illegal, and do not count as IDIs"
_ONE_ROUND = "it defines no `checks_per_seed`, so under a budget of seeds its global phase has only one round"

MOST_PROPOSALS = 64
# These bound the memory of one batch of runs.
_MOST_RUNS_PER_BATCH = 100
_MOST_CHECKS_PER_BATCH = 4_000_000
_MOST_CODES_PER_ROUND = 8_000_000
_MOST_PIXELS_CHECKED = 1 << 29


@dataclass(frozen=True, kw_only=True)
class Fairness(FailureExperiment):
    """Fairness testing searches for inputs whose prediction changes with the sensitive columns alone.

    The measures are these:

    - `idis` counts the distinct individual discriminatory instances (IDIs). `checks` and `distinct_checks` count the
      checked inputs with and without repeats. `idi_percent` is 100 x `idis` over the second, and
      `idi_percent_of_checks` over the first.
    - `queries` counts the inputs sent through the model: twins, proposals, gradients and `setup_queries`, the part that
      is spent before the first check. A set-up that runs share is charged to each in full. Fitting the metric is not
      counted.
    - `adequacy` is the share of the metric's targets that the checked inputs hit, or a count for `tknp`. If the metric
      is undefined for a model it is null, the generator runs unguided, and the rows' `note` says so.
    - `separated_idis` takes the IDIs in their order of discovery, and keeps one if it is at least `separation` from all
      those kept. The distance of two inputs is the number of columns, apart from the sensitive ones, in which their
      codes differ.
    - `natural_idis` does the same among the IDIs that are no further from the training rows than 95% of the test rows
      are. They are chosen afresh, so they can outnumber the separated ones. In a large table, the limit comes from a
      sample of at least 500 test rows. `natural_per_1000_queries` is that count for each 1,000 queries.
    - `distance_to_data` is the median distance from a separated IDI to the nearest training row. These measures of
      findings are null for a run with over 50,000 distinct IDIs.
    - `idis_by_queries` and `natural_idis_by_queries` are curves whose `step` is the queries spent: the last six of 100,
      200, 500, 1,000 and so on that a run reaches.
    - `brightness_contrast_share` is the share of a CycleGAN's squared change that a gain and an offset for each channel
      of each image explain. Above one half, the report warns.

    Distinct inputs are told apart by a 64-bit hash. Among a million checks, the chance of any clash is about 1e-7.
    """

    name = "fairness"
    paper = "Du and Chen 2024"
    method_choices = {  # noqa: RUF012
        "tables": MethodChoices((Generator,), (Metric,), ("random", "aequitas", "adf", "eidig"), ("none",)),
        "images": MethodChoices((PairGenerator,), (Metric,), ("deepfait",), ("none",)),
    }
    headline = (findings.NATURAL_RATE.name, "idis", "idi_percent")

    # `{queries: N}`, `{checks: N}` or `{seeds: S, local_steps: L}`.
    budget: Budget | QueryBudget = Budget(checks=1000)  # noqa: RUF009 (frozen)
    # How many next inputs each lane offers the metric. 1 measures adequacy without guiding.
    proposals: int = 4
    # How many test rows may serve as seeds; by default all.
    inputs: int | None = None
    # Also count the failures that this detector finds familiar. A pair counts by its first member.
    detector: Detector | None = None
    # In how many columns separated findings differ at least.
    separation: int = 3
    # Whether to measure distances to the training rows. It changes no identity, so cells that were stored without those
    # measures get them only in a new folder. `seconds` never includes them.
    naturalness: bool = True

    def identity(self) -> list[Any]:
        # Measuring the findings changes none of them, so stored cells serve with it and without.
        return Experiment.identity(dataclasses.replace(self, naturalness=True))

    def __post_init__(self) -> None:
        require(1 <= self.proposals <= MOST_PROPOSALS, "proposals", f"from 1 to {MOST_PROPOSALS}", self.proposals)
        require(self.inputs is None or self.inputs >= 1, "inputs", "at least 1", self.inputs)
        require(self.separation >= 1, "separation", "at least 1", self.separation)

    def check_cell(self, data: Data, generator: Generator | PairGenerator, metric: Metric) -> None:
        if isinstance(data, Images) and isinstance(self.budget, QueryBudget):
            raise InputError("A budget of queries is for tables.", "budget")
        if self._is_cut_short(generator):
            log.warning("%s: %s.", generator.name, _ONE_ROUND)
        values = data.test.inputs[0].size * max(self.budget.most_checks, self.budget.lanes * self.proposals)
        if isinstance(data, Images) and values > _MOST_PIXELS_CHECKED:
            most = _MOST_PIXELS_CHECKED // data.test.inputs[0].size
            raise InputError(f"Images of this size allow {most:,} checks per run, since any may be kept.", "budget")

    def _is_cut_short(self, generator: Generator | PairGenerator) -> bool:
        return isinstance(generator, Generator) and bool(self.budget.seeds) and not generator.declares_checks_per_seed

    def measures(self, generator: Generator | PairGenerator, metric: Metric) -> list[Measure]:
        of_findings = []
        if isinstance(generator, Generator):
            own = [Measure(name, "count", None, title) for name, title in generator.own_measures]
            of_findings = [*findings.measures(with_naturalness=self.naturalness), *own]
        others = [*adequacy_measures(metric), *familiarity.measures(self.detector), *translation.measures(generator)]
        return [*of_findings, *_MEASURES, *others]

    def run(
        self, subject: Subject, generator: Generator | PairGenerator, metric: Metric, seeds: dict[int, str]
    ) -> Outcome:
        guide, why_unguided = self._guide(subject, metric, len(seeds))
        started = clock(subject.model.device)
        if isinstance(generator, PairGenerator):
            found = search_images(subject, generator, seeds, self.budget, self.inputs, guide, self.findings)
        else:
            found = search_rows(subject, generator, seeds, self.budget, self.inputs, guide, self.findings)
        values = found.counts | {
            "adequacy": guide.adequacy().tolist() if guide else [None] * len(seeds),
            **{
                name: [100 * idis / checks for idis, checks in zip(found.counts["idis"], found.counts[of], strict=True)]
                for name, of in (("idi_percent", "distinct_checks"), ("idi_percent_of_checks", "checks"))
            },
            "seconds": [(clock(subject.model.device) - started) / len(seeds)] * len(seeds),
        }
        common = [why_unguided, _ONE_ROUND if self._is_cut_short(generator) else None]
        notes = [
            "; ".join(filter(None, [*common, own, _ILLEGAL if count else None])) or None
            for own, count in zip(found.notes, found.illegal, strict=True)
        ]
        rows = [
            Row(run, measure.name, None, _NOT_FINITE)
            if broken
            else Row(run, measure.name, values[measure.name][index], notes[index])
            for index, (run, broken) in enumerate(zip(seeds, found.saw_non_finite, strict=True))
            for measure in (*_MEASURES, *adequacy_measures(metric))
        ]
        for index, run in enumerate(seeds):
            if isinstance(generator, Generator):
                own = self._of_findings(subject, generator, found, index, run)
                if found.saw_non_finite[index]:
                    rows += (row._replace(value=None, note=_NOT_FINITE) for row in own)
                else:
                    rows += (row._replace(note=row.note or notes[index]) for row in own)
            rows += familiarity.rows(self.detector, subject, found.idis[index], run)
            rows += translation.rows(subject, generator, run)
        return Outcome(rows, found.samples)

    def _of_findings(
        self, subject: Subject, generator: Generator, found: DiscriminationCounts, index: int, run: int
    ) -> Iterator[Row]:
        idis, found_at = found.idis[index].cpu().numpy(), found.found_at[index].cpu().numpy()
        queries = found.counts["queries"][index]
        yield from findings.rows(
            subject.data, run, idis, found_at, queries, self.separation, with_naturalness=self.naturalness
        )
        values = generator.measured(found.logits[index]) if len(idis) else None
        for at, (name, _) in enumerate(generator.own_measures):
            yield Row(run, name, values[at]) if values else Row(run, name, None, "no IDI was found")

    def _guide(self, subject: Subject, metric: Metric, runs: int) -> tuple[Guide | None, str | None]:
        """Return the guide that steers the search by the metric, if any, and a note if the metric is undefined."""
        try:
            criterion = metric.fitted(subject)
        except Undefined as cause:
            return None, f"{metric.name} is undefined, so the search was unguided: {cause}"
        if criterion is None:
            return None, None
        guide = SurpriseGuide if isinstance(criterion, SurpriseBuckets) and is_host(subject.model.device) else Guide
        return guide(subject.model, criterion, runs, self.proposals, minimise=metric.direction == "minimise"), None

    def findings_bytes(self, data: Data, generator: Generator | PairGenerator) -> float:
        if isinstance(data, Images):
            return 8 * self.budget.most_checks * data.test.inputs[0].size
        checks = self.budget.most_checks
        if isinstance(self.budget, QueryBudget):
            checks = self.budget.queries // data.group_count
        # About four bits for a code, and three bytes for the query and the twin.
        return checks * (len(data.columns) / 2 + 3)

    def runs_per_batch(self, data: Data) -> int:
        if isinstance(data, Images):
            return 1
        codes_per_round = self.budget.lanes * max(self.proposals, data.group_count) * len(data.columns)
        by_checks = _MOST_CHECKS_PER_BATCH // self.budget.most_checks
        return max(1, min(_MOST_RUNS_PER_BATCH, by_checks, _MOST_CODES_PER_ROUND // codes_per_round))

    def seconds(self, data: Data, size: Size, generator: Generator, metric: Metric, runs: int) -> float:
        if isinstance(data, Images):
            return runs * self.budget.most_checks * size.forward_seconds * (4 + (self.proposals if metric.unit else 0))
        # Dense layers run nearer to the processor's peak than the convolutions that `forward_seconds` allows for.
        forward = 0.7 * size.forward_seconds + len(data.columns) * 2e-9
        per_check = 5e-7 + forward * (data.group_count + (3 if generator.needs else 0))
        if metric.unit is not None:
            per_check += self.proposals * (forward + metric.seconds_per_input(size.neurons))
        rounds = (
            self.budget.rounds if generator.has_local_phase or not (self.budget.seeds and generator.uses_seeds) else 1
        )
        if isinstance(self.budget, QueryBudget):
            per_check *= 2 / data.group_count
        if self.naturalness:
            # About one check in three finds an IDI.
            per_check += data.train.inputs.size * 3e-11
        return rounds * (1.5e-3 + runs * (self.budget.lanes * per_check + 3e-3 * generator.reads_tensors))
