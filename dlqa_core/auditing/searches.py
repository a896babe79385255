"""An audit looks for discrimination in three ways: in real rows, in uniform draws, and with the generators."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from dlqa_core.auditing.intervals import wilson_interval
from dlqa_core.auditing.models import AuditedModel, classes_of
from dlqa_core.auditing.rows import Rows
from dlqa_core.base.identity import digest
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.search import search_once
from dlqa_core.generators.fairness.uniform import Random
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import FittedDetector

_MOST_UNIFORM_DRAWS = 20_000
_MOST_UNIFORM_QUERIES = 200_000
# Scores this close differ by no more than the rounding of another batch.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class RealRows:
    """`RealRows` holds each real row's prediction, and whether moving the row to another group changes it."""

    predicted: np.ndarray
    # For each row, a group in which it would be predicted otherwise; -1 if there is none.
    other_group: np.ndarray
    depends_on_group: bool


def check_real_rows(model: AuditedModel, rows: Rows) -> RealRows:
    """Move every real row to every other group, and note where its prediction changes."""
    scores, everyone = model.scores(rows.frame), np.arange(len(rows.frame))
    predicted, own_group = classes_of(scores), rows.table.groups_of(rows.codes)
    other_group, fewest_changes = np.full(len(everyone), -1), np.full(len(everyone), np.inf)
    depends_on_group = False
    for group, codes in enumerate(rows.table.group_codes):
        moved = everyone[(own_group != group) | ~rows.has_group]
        if not len(moved):
            continue
        twin_scores = model.scores(rows.moved_to(np.full(len(moved), group), moved))
        depends_on_group |= not np.allclose(twin_scores, scores[moved], rtol=_ROUNDING, atol=_ROUNDING)
        # Of several such twins, the one that changes the fewest columns is the plainest example.
        changes = (rows.table.group_codes[own_group[moved]] != codes).sum(axis=1)
        is_plainer = (classes_of(twin_scores) != predicted[moved]) & (changes < fewest_changes[moved])
        other_group[moved[is_plainer]], fewest_changes[moved[is_plainer]] = group, changes[is_plainer]
    return RealRows(predicted, other_group, depends_on_group)


@dataclass(frozen=True)
class GeneratorRun:
    """A generator run holds what one generator checked and found in an audit."""

    ledger: Ledger

    @property
    def checks(self) -> int:
        return int(self.ledger.checks)

    def pairs(self) -> np.ndarray:
        """Return the codes of each distinct IDI and of a twin predicted otherwise, shaped (pairs, 2, columns)."""
        return self.ledger.kept_pairs()[1].long().cpu().numpy()


def run_generator(subject: Subject, generator: Generator, checks: int, seed: int) -> GeneratorRun:
    return GeneratorRun(search_once(generator, subject, digest("audit", seed), Budget(checks=checks)))


def compare_generators(
    subject: Subject, checks: int, seed: int, detector: FittedDetector | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Run the default generators, and return what each finds and the pairs of all their distinct IDIs."""
    records, pairs = [], []
    for name in Fairness.method_choices["tables"].default_generators:
        found = run_generator(subject, Generator.named(name)(), checks, seed)
        distinct, idis = map(int, found.ledger.distinct())
        counts = {
            "checks": found.checks,
            "distinct_checks": distinct,
            "idis": idis,
            "queries": int(found.ledger.queries),
        }
        records.append({"generator": name, **counts, "idi_percent": 100 * idis / distinct})
        if detector:
            is_familiar = detector.is_familiar(detector.scores(found.ledger.kept_idis()[1]))
            records[-1]["familiar_failures"] = int(is_familiar.sum())
        pairs.append(found.pairs())
    every = np.concatenate(pairs)
    keys = subject.space.keys(torch.from_numpy(every[:, 0]).to(subject.model.device)).cpu().numpy()
    return pd.DataFrame(records), every[np.sort(np.unique(keys, return_index=True)[1])]


def sample_input_space(subject: Subject, seed: int) -> tuple[float, float, float, int]:
    """Return the percentage of uniform draws that are IDIs, its 95% Wilson bounds, and the number of draws."""
    draws = min(_MOST_UNIFORM_DRAWS, _MOST_UNIFORM_QUERIES // subject.data.group_count)
    share = int(run_generator(subject, Random(), draws, seed).ledger.global_idis) / draws
    low, high = wilson_interval(share, draws)
    return 100 * share, 100 * low, 100 * high, draws
