"""An audit looks for discrimination beyond the real rows: in uniform draws, and with the generators."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from dlqa_core.auditing.intervals import wilson_interval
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
_MOST_UNIFORM_VALUES = 50_000_000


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
    subject: Subject, checks: int, seed: int, detector: FittedDetector | None, on_start: Callable[[str], None]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Run the default generators, and return what each finds and the pairs of all their distinct IDIs."""
    records, pairs = [], []
    for name in Fairness.method_choices["tables"].default_generators:
        on_start(name)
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
    queries = min(_MOST_UNIFORM_QUERIES, _MOST_UNIFORM_VALUES // len(subject.data.columns))
    draws = min(_MOST_UNIFORM_DRAWS, queries // subject.data.group_count)
    share = int(run_generator(subject, Random(), draws, seed).ledger.global_idis) / draws
    low, high = wilson_interval(share, draws)
    return 100 * share, 100 * low, 100 * high, draws
