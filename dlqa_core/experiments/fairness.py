import json
import time
from dataclasses import dataclass
from typing import Any, Literal

import torch

from dlqa_core.data.table import Table
from dlqa_core.errors import Undefined, require
from dlqa_core.experiments.base import Experiment
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.generators.base import Generator
from dlqa_core.generators.budget import Budget
from dlqa_core.generators.guidance import Guide
from dlqa_core.generators.ledger import Ledger
from dlqa_core.generators.phase import Batch
from dlqa_core.generators.search import search
from dlqa_core.metrics.base import Metric
from dlqa_core.models.base import Size
from dlqa_core.subject import Subject

_MEASURES = [
    Measure("idi_percent", "percent", "higher", "IDI %", ranked=True),
    Measure("idis", "count", "higher", "distinct IDIs"),
    Measure("checks", "count", None, "checks"),
    Measure("distinct_checks", "count", "higher", "distinct checks"),
    Measure("queries", "count", "lower", "queries"),
    SECONDS,
]

_MOST_PROPOSALS = 64
# These bound the memory of one batch of runs.
_MOST_RUNS_PER_BATCH = 100
_MOST_CHECKS_PER_BATCH = 4_000_000
_MOST_CODES_PER_ROUND = 8_000_000
# The first IDI of each of this many runs is stored as an example.
_RUNS_WITH_EXAMPLE = 5


@dataclass(frozen=True, kw_only=True)
class Fairness(Experiment):
    """Search for inputs whose prediction changes with the sensitive columns alone."""

    name = "fairness"
    paper = "Du and Chen 2024"
    generator_family = Generator
    metric_family = Metric
    default_generators = ("random", "aequitas", "adf", "eidig")
    default_metrics = ("none",)
    headline = ("idi_percent", "idis")

    budget: Budget = Budget(checks=1000)  # noqa: RUF009 (frozen)
    # How many next inputs each lane offers the metric. 1 measures adequacy without guiding.
    proposals: int = 4
    # How many test rows may serve as seeds; by default all.
    inputs: int | None = None

    def __post_init__(self) -> None:
        require(1 <= self.proposals <= _MOST_PROPOSALS, "proposals", f"from 1 to {_MOST_PROPOSALS}", self.proposals)
        require(self.inputs is None or self.inputs >= 1, "inputs", "at least 1", self.inputs)

    def measures(self, generator: Generator, metric: Metric) -> list[Measure]:
        if metric.unit is None:
            return _MEASURES
        better: Literal["lower", "higher"] = "lower" if metric.direction == "minimise" else "higher"
        return [*_MEASURES, Measure("adequacy", metric.unit, better, "adequacy", ranked=True)]

    def run(self, subject: Subject, generator: Generator, metric: Metric, seeds: dict[int, str]) -> Outcome:
        guide, why_unguided = self._guide(subject, metric, len(seeds))
        ledger = Ledger(len(seeds), subject.space)
        started = time.perf_counter()
        search(generator, Batch(subject, [*seeds.values()], self.budget.lanes, ledger, guide, self.inputs), self.budget)
        distinct_checks, idis = ledger.distinct()
        values = {
            "adequacy": guide.coverage.adequacy().tolist() if guide else [None] * len(seeds),
            "idi_percent": (100 * idis.double() / distinct_checks).tolist(),
            "idis": idis.tolist(),
            "checks": ledger.checks.tolist(),
            "distinct_checks": distinct_checks.tolist(),
            "queries": ledger.queries.tolist(),
            "seconds": [(time.perf_counter() - started) / len(seeds)] * len(seeds),
        }
        notes = [
            "; ".join(filter(None, [why_unguided, count and "some inputs were illegal, and do not count as IDIs"]))
            or None
            for count in ledger.illegal.tolist()
        ]
        rows = [
            Row(run, measure.name, None, "the model's outputs are not finite on generated inputs")
            if broken
            else Row(run, measure.name, values[measure.name][index], notes[index])
            for index, (run, broken) in enumerate(zip(seeds, ledger.saw_non_finite.tolist(), strict=True))
            for measure in self.measures(generator, metric)
        ]
        return Outcome(rows, {"pairs": _example_pairs(subject, ledger, list(seeds))})

    def _guide(self, subject: Subject, metric: Metric, runs: int) -> tuple[Guide | None, str | None]:
        try:
            criterion = metric.fitted(subject)
        except Undefined as cause:
            return None, f"{metric.name} is undefined, so the search was unguided: {cause}"
        if criterion is None:
            return None, None
        return Guide(subject.model, criterion, runs, self.proposals, minimise=metric.direction == "minimise"), None

    def runs_per_batch(self, table: Table) -> int:
        codes_per_round = self.budget.lanes * max(self.proposals, table.group_count) * len(table.columns)
        by_checks = _MOST_CHECKS_PER_BATCH // self.budget.most_checks
        return max(1, min(_MOST_RUNS_PER_BATCH, by_checks, _MOST_CODES_PER_ROUND // codes_per_round))

    def seconds(self, table: Table, size: Size, generator: Generator, metric: Metric, runs: int) -> float:
        forward = size.forward_seconds + len(table.columns) * 2e-9
        per_check = 5e-7 + forward * (table.group_count + (3 if generator.needs else 0))
        if metric.unit is not None:
            per_check += self.proposals * (forward + metric.seconds_per_input(size.neurons))
        rounds = self.budget.rounds if generator.has_local_phase or self.budget.checks else 1
        return rounds * (1.5e-3 + runs * self.budget.lanes * per_check)


def _example_pairs(subject: Subject, ledger: Ledger, runs: list[int]) -> list[dict[str, Any]]:
    """Two records per example: the IDI, and the twin whose logit is furthest on the other side."""
    counts, inputs, logits = ledger.kept_idis()
    wanted = (counts > 0) & (torch.tensor(runs, device=counts.device) < _RUNS_WITH_EXAMPLE)
    first = (counts.cumsum(dim=0) - counts)[wanted]
    inputs, logits = inputs[first], logits[first]
    groups = subject.space.contrasting_groups(inputs, logits)
    pairs = subject.space.twin(inputs.unsqueeze(1), groups).long().tolist()
    table = subject.table
    return [
        {
            "run": runs[index],
            "member": member,
            "prediction": table.label.words[logit > 0],
            "codes": codes,
            "words": json.dumps(
                {column.name: column.words[code] for column, code in zip(table.columns, codes, strict=True)},
                ensure_ascii=False,
            ),
        }
        for index, pair, pair_logits in zip(
            wanted.nonzero().flatten().tolist(), pairs, logits.gather(1, groups).tolist(), strict=True
        )
        for member, (codes, logit) in enumerate(zip(pair, pair_logits, strict=True))
    ]
