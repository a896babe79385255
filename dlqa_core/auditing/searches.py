"""An audit looks for discrimination beyond the real rows: in uniform draws, and with the generators."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlqa_core.auditing.familiarity import fit_detector
from dlqa_core.auditing.models import AuditedModel
from dlqa_core.auditing.pairs import GeneratedPairs, confirmed
from dlqa_core.auditing.rows import Rows
from dlqa_core.base.identity import digest
from dlqa_core.base.intervals import wilson_interval
from dlqa_core.data.coding import looks_like_names
from dlqa_core.data.table import Table
from dlqa_core.experiments import findings
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.search import search
from dlqa_core.generators.fairness.uniform import Random
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, FittedDetector
from dlqa_core.models.user.calling import OutOfQueries

_MOST_UNIFORM_DRAWS = 20_000
_MOST_UNIFORM_QUERIES = 200_000
_MOST_UNIFORM_VALUES = 50_000_000

GENERATOR_COLUMNS = ["generator", "checks", "distinct_checks", "idis", "queries", "idi_percent"]


@dataclass
class Searches:
    """Searches hold what was found beyond the real rows. With no `draws`, the input space was not sampled."""

    generators: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=GENERATOR_COLUMNS))
    pairs: GeneratedPairs | None = None
    # The percentage of uniform draws that are IDIs, with its 95% Wilson interval.
    percent: float | None = None
    interval: tuple[float, float] | None = None
    draws: int = 0
    # The measures of `findings`, for all the generators together.
    diversity: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def idis(self) -> int:
        return 0 if self.pairs is None else len(self.pairs.codes)


def has_room(rows: Rows) -> bool:
    """Return whether generators have any column to vary, beside the sensitive ones."""
    sensitive = {each.name for each in rows.sensitive}
    ordinary = (each.values for name, each in rows.plain.items() if name not in sensitive)
    return any(each.nunique(dropna=False) > 1 and not looks_like_names(each) for each in ordinary)


def search_beyond(
    model: AuditedModel, checks: int, seed: int, detector: Detector | None, on_start: Callable[[str], None]
) -> Searches:
    """Run the default generators and then sample the input space, for as long as the limit on queries allows."""
    table, found = model.coded.table, Searches()
    records, pairs = [], []
    on_familiarity: list[str] = []
    with contextlib.suppress(OutOfQueries):
        subject = Subject(model.on_codes, table, table.train)
        fitted, on_familiarity = fit_detector(subject, detector)
        for name in (*Fairness.method_choices["tables"].default_generators, "boundary"):
            on_start(name)
            ledger = _run(subject, Generator.named(name)(), checks, seed)
            record = _record(name, ledger, table, fitted)
            pairs.append(confirmed(model, ledger.kept_pairs()[1].long().cpu().numpy()))
            records.append(record)
        on_start("the input space")
        queries = min(_MOST_UNIFORM_QUERIES, _MOST_UNIFORM_VALUES // len(table.columns))
        draws = min(_MOST_UNIFORM_DRAWS, queries // table.group_count)
        share = int(_run(subject, Random(), draws, seed).global_idis) / draws
        low, high = wilson_interval(share, draws)
        found.percent, found.interval, found.draws = 100 * share, (100 * low, 100 * high), draws
    if records:
        codes, predictions = (np.concatenate(each) for each in zip(*pairs, strict=True))
        keys = subject.space.keys(torch.from_numpy(codes[:, 0]).to(subject.model.device)).cpu().numpy()
        distinct = np.sort(np.unique(keys, return_index=True)[1])
        found.generators, found.pairs = pd.DataFrame(records), GeneratedPairs(codes[distinct], predictions[distinct])
        found.diversity = _diversity(table, found.pairs.codes[:, 0], int(found.generators["queries"].sum()))
    found.notes = [*table.remarks, *(on_familiarity if found.idis else [])]
    if found.idis and found.diversity["natural_idis"] is None:
        found.notes.append(f"Natural findings were not counted where {findings.TOO_MANY}. Fewer checks find fewer.")
    return found


def _diversity(table: Table, idis: NDArray[Any], queries: int) -> dict[str, float | None]:
    return findings.values(table, idis, queries, Fairness.separation, with_naturalness=True)[0]


def _run(subject: Subject, generator: Generator, checks: int, seed: int) -> Ledger:
    return search(generator, subject, [digest("audit", seed)], Budget(checks=checks))


def _record(name: str, ledger: Ledger, table: Table, detector: FittedDetector | None) -> dict[str, Any]:
    distinct, idis = map(int, ledger.distinct())
    values = name, int(ledger.checks), distinct, idis, int(ledger.queries), 100 * idis / distinct
    record = dict(zip(GENERATOR_COLUMNS, values, strict=True))
    record |= {"idi_percent_of_checks": 100 * idis / int(ledger.checks), "setup_queries": int(ledger.setup_queries)}
    record |= _diversity(table, ledger.kept_idis()[1].cpu().numpy(), int(ledger.queries))
    if detector:
        record["familiar_failures"] = int(detector.is_familiar(detector.scores(ledger.kept_idis()[1])).sum())
    return record
