"""The loop of Chen et al. (2023) generates failures, selects some, retrains, and measures again."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from dlqa_core.base.errors import InputError, require
from dlqa_core.base.identity import digest
from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.experiments.enhancing.quality import QualityEvaluator, Values
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser
from dlqa_core.metrics.selectors.base import Selector, select
from dlqa_core.models.space import Recipe

MOST_ROUNDS = 1000
Stop = Literal["met", "budget", "accuracy", "unusable", "no_tests"]
STOPS: dict[Stop, str] = {
    "met": "the requirement is met",
    "budget": "the budget is spent",
    "accuracy": "the last round cost too much accuracy, and was rolled back",
    "unusable": "the last round left the model diverged or one-class, and was rolled back",
    "no_tests": "there is no failure to retrain on, or none that the selector takes",
}


@dataclass(frozen=True, kw_only=True)
class EnhancementBudget:
    """The budget limits the loop by rounds or by seconds. A round that has begun is finished, even past `seconds`."""

    rounds: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.rounds is None) == (self.seconds is None):
            raise InputError("The budget of an enhancement is either {rounds: 20} or {seconds: 600}.")
        require(
            self.rounds is None or 1 <= self.rounds <= MOST_ROUNDS, "rounds", f"from 1 to {MOST_ROUNDS:,}", self.rounds
        )
        require(self.seconds is None or self.seconds > 0, "seconds", "above 0", self.seconds)


@dataclass
class EnhancementResult:
    """The result holds the last model that was kept, each round's measurements, and why the loop stopped.

    `history` begins with the original model, and lacks a round that was rolled back.
    """

    subject: Subject
    history: list[Values]
    stop: Stop = "budget"
    rolled_back: Values = field(default_factory=dict)
    # As the evaluator has them.
    causes: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    fols: list[dict[str, Tensor]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class EnhancementLoop:
    """The loop retrains a model on a share of its failures, round after round, until one of `STOPS` holds."""

    # From a round's seed to the search that makes its pool.
    pool: Callable[[str], FailureSearch]
    selector: Selector | Prioritiser
    share: float
    recipe: Recipe
    requirement: float
    judged_by: str
    budget: EnhancementBudget
    max_accuracy_drop: float | None

    def run(
        self, subject: Subject, evaluator: QualityEvaluator, seed: str, on_round: Callable[[Values], None] | None = None
    ) -> EnhancementResult:
        started = time.perf_counter()
        result = EnhancementResult(subject, [evaluator.of(subject) | {"tests": 0, "pool": 0}])
        for number in itertools.count(1):
            if on_round:
                on_round(result.history[-1])
            if self._is_met(result):
                result.stop = "met"
                break
            is_late = time.perf_counter() - started > (self.budget.seconds or math.inf)
            if number > (self.budget.rounds or MOST_ROUNDS) or is_late:
                break
            if stop := self._round(result, evaluator, round_seed(seed, number)):
                result.stop = stop
                break
        result.causes, result.sizes, result.fols = evaluator.causes, evaluator.sizes, evaluator.fols
        return result

    def _is_met(self, result: EnhancementResult) -> bool:
        """Return whether the latest model is healthy and meets the requirement.

        Health counts because a model that predicts one class passes every pair. With no old failures, the fresh search
        decides.
        """
        latest = result.history[-1]
        quality = latest["adaptive_quality"] if latest[self.judged_by] is None else latest[self.judged_by]
        return result.subject.health().status == "ok" and (quality or 0) >= self.requirement

    def _round(self, result: EnhancementResult, evaluator: QualityEvaluator, seed: str) -> Stop | None:
        """Retrain once and add the round to `result`, or return the reason to stop instead."""
        pool = self.pool(seed).against(result.subject)
        # Rounded first, as 0.07 * 100 is just over 7.
        if not (count := math.ceil(round(self.share * len(pool), 6))):
            return "no_tests"
        chosen = select(self.selector, result.subject, pool, count, seed)
        if not len(chosen):
            return "no_tests"
        retrained = result.subject.retrained(*pool.as_training(chosen), self.recipe, seed)
        health, first = retrained.health(), result.history[0]["clean_accuracy"] or 0
        is_too_costly = (
            self.max_accuracy_drop is not None and first - (health.accuracy or 0) > self.max_accuracy_drop + 1e-12
        )
        if health.status != "ok" or is_too_costly:
            result.rolled_back = {"clean_accuracy": health.accuracy}
            return "accuracy" if health.status == "ok" else "unusable"
        added = (result.history[-1]["tests"] or 0) + len(chosen)
        result.subject = retrained
        result.history.append(evaluator.of(retrained) | {"tests": added, "pool": len(pool)})
        return None


def round_seed(seed: str, number: int) -> str:
    return digest(seed, "round", number)
