"""Tune the baseline recipe with Optuna, in such a way that the result does not depend on the workers.

`Tuning` describes the steps. Each rung of the successive halving is trained afresh, and results are told in trial
order. Replaying stored scores resumes a search.
"""

from collections.abc import Generator, Sequence
from dataclasses import asdict
from typing import Any

import optuna
from optuna.trial import TrialState

from dlqa_core.base.identity import digest, random_stream
from dlqa_core.harness.health import Health
from dlqa_core.models.space import Recipe, Space, spread_over
from sweeps.planning.rungs import RUNGS, generation_sizes, rung_size, shortened
from sweeps.search.distributions import distributions_of
from sweeps.studyfile.study import Tuning
from sweeps.worker.jobs import Candidate

_LOSS_OF_DIVERGED = 1e30
# On lopsided data a one-class model can be the most accurate by a hair, and would leave a study nothing to find.
_ONE_CLASS_HANDICAP = 0.02

Rungs = Generator[list[Candidate], list[Health], tuple[Health, Recipe]]


def tune(space: Space, tuning: Tuning, tuning_id: str) -> Rungs:
    """Yield each rung's candidates, take their scores, and return the best recipe after its score."""
    random = random_stream("tuning", tuning_id)
    first = min(tuning.generation, tuning.trials)
    sampler = optuna.samplers.TPESampler(seed=int(random.integers(2**31)), n_startup_trials=first)
    study = optuna.create_study(direction="minimize", sampler=sampler)
    distributions = distributions_of(space.free)
    for values in spread_over(space.free, first, random):
        study.enqueue_trial(values)

    finalists: list[tuple[Health, Recipe]] = []
    by_loss = tuning.objective == "log_loss"
    # It trains in full beside the first rung, and is no trial of Optuna's.
    default = [Candidate(tuning.trials, space.clipped(space.default_recipe), digest(tuning_id, "default"))]
    default = default if by_loss else []
    for size in generation_sizes(tuning):
        trials = survivors = [study.ask(distributions) for _ in range(size)]
        losses: dict[int, float] = {}
        for rung in range(RUNGS):
            survivors = sorted(survivors, key=lambda trial: losses.get(trial.number, 0))[: rung_size(size, rung)]
            candidates = [
                Candidate(
                    trial.number, shortened(space.default_recipe | trial.params, rung), digest(tuning_id, trial.number)
                )
                for trial in survivors
            ]
            candidates, default = candidates + default, []
            scores = yield candidates
            for trial, score in zip(survivors, scores, strict=False):
                losses[trial.number] = _loss(score)
                trial.report(losses[trial.number], rung)
            # A shortened recipe that lies in the space may well be the best, as it has had less time to overfit.
            finalists += (
                (score, each.recipe)
                for score, each in zip(scores, candidates, strict=True)
                if rung == RUNGS - 1 or (by_loss and space.clipped(each.recipe) == each.recipe)
            )
        for trial in trials:
            if trial in survivors:
                study.tell(trial, losses[trial.number])
            else:
                study.tell(trial, state=TrialState.PRUNED)
    if by_loss:
        return min(finalists, key=lambda finalist: _loss(finalist[0]))
    return max(finalists, key=lambda finalist: _merit(finalist[0]))


class StoredTuning:
    """A stored tuning goes as far as the scores in `record` allow. `record` is what the result folder keeps."""

    def __init__(self, space: Space, tuning: Tuning, tuning_id: str, record: dict[str, Any]) -> None:
        self.record, self._tuning = record, tuning
        # Set when it ends with a winner that is not worth testing.
        self.warning: str | None = None
        self._scores = {
            digest(each["trial"], each["recipe"]): Health(each["status"], each["accuracy"], each["loss"])
            for each in record["scores"]
        }
        self.rung: list[Candidate] = []
        if self.recipe is None:
            self._rungs = tune(space, tuning, tuning_id)
            self.rung = next(self._rungs)
            self._advance()

    @property
    def recipe(self) -> Recipe | None:
        return self.record["recipe"]

    def score(self, candidate: Candidate) -> Health | None:
        return self._scores.get(digest(candidate.trial, candidate.recipe))

    def add(self, candidates: Sequence[Candidate], scores: Sequence[Health]) -> bool:
        """Record the candidates' scores, and return whether they complete the rung."""
        for candidate, score in zip(candidates, scores, strict=True):
            self._scores[digest(candidate.trial, candidate.recipe)] = score
            self.record["scores"].append({"trial": candidate.trial, "recipe": candidate.recipe, **asdict(score)})
        self.record["scores"].sort(key=lambda each: (each["trial"], each["recipe"].get("epochs") or 0))
        rung = self.rung
        self._advance()
        return self.rung is not rung

    def _advance(self) -> None:
        """Go on through every rung whose scores are all known, and record the recipe after the last."""
        try:
            while len(scores := [*filter(None, map(self.score, self.rung))]) == len(self.rung):
                self.rung = self._rungs.send(scores)
        except StopIteration as end:
            self.rung, (score, self.record["recipe"]) = [], end.value
            self.warning = _warning(score, self._tuning)


def _warning(winner: Health, tuning: Tuning) -> str | None:
    if winner.status not in ("chance", "one_class"):
        return None
    flaw = "is no better than chance" if winner.status == "chance" else "predicts one class for every row"
    advice = "" if tuning.objective == "log_loss" else " Try `tuning: {objective: log_loss}`, and `space: practical`."
    return f"the recipe that tuning chose {flaw}, so its models may be left out of the findings.{advice}"


def _loss(score: Health) -> float:
    return _LOSS_OF_DIVERGED if score.loss is None else score.loss


def _merit(score: Health) -> tuple[float, float]:
    """Return a finalist's sort key: its accuracy, less a handicap if it predicts one class, and then a low loss."""
    if score.accuracy is None or score.loss is None:
        return -1, 0
    handicap = _ONE_CLASS_HANDICAP if score.status == "one_class" else 0
    return score.accuracy - handicap, -score.loss
