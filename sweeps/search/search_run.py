"""Run a search round by round. Each round is a grid, and the next depends only on stored values.

So a search resumes by going through its rounds again, which stops at the first that lacks something.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.results.layout import CONFIRMATION, FINALS, SEARCH
from analysis.statistics.pareto import dominators, spread_out
from dlqa_core.base.identity import digest
from sweeps.planning.grid import Grid, PlannedProcedure
from sweeps.planning.search_space import SearchSpace
from sweeps.search import scoring
from sweeps.search.proposals import Proposer
from sweeps.search.trial import Trial
from sweeps.storage.index import CellListing
from sweeps.storage.pending import PendingWork
from sweeps.storage.store import Store
from sweeps.studyfile.portable import portable_text

# A trial is hopeless if this share of those so far beat even the hopeful end of its interval.
_HOPELESS_BEHIND = 0.25


class SearchRun:
    """A search run takes one search through its trials, finals and confirmation, and keeps its record."""

    def __init__(self, space: SearchSpace, pending: PendingWork, store: Store) -> None:
        self.space, self._pending, self._store = space, pending, store
        self._path = store.layout.search_record(space.id)
        self._saved = store.record(self._path)
        # Now, since a model takes its stack with it, and those may belong to any round.
        store.set_aside_models_without_weights(each["model_id"] for each in self._saved.get("models", []))
        self._proposer = Proposer(space, self._saved.get("trials", []))
        self._trials: list[Trial] = []
        self._fresh: dict[str, list[dict[str, Any]]] = {FINALS: [], CONFIRMATION: []}
        self._listing = CellListing()
        self._rounds, self._has_moved = self._all_rounds(), False
        # None once the search has ended.
        self.round: Grid | None = None
        self.advance()

    @property
    def share_left(self) -> float:
        """Return the share of the search's work that follows this round."""
        return max(0, 1 - self._listing.model_count / self.space.most_models) if self.round else 0

    def advance(self) -> None:
        """Go on to the next round. Call it once this one lacks nothing but what failed."""
        self.round, self._has_moved = next(self._rounds, None), True
        if self.round:
            self._listing.add(self.round)

    def save(self) -> None:
        """Write the search's record if it has changed."""
        if self._has_moved:
            self._has_moved = False
            record = {"finished": self.round is None, "trials": [each.written() for each in self._trials]}
            record |= self._fresh | self._listing.written()
            if digest(record) != digest(self._saved):
                self._store.save_record(self._path, record)
                self._saved = record

    def _all_rounds(self) -> Iterator[Grid]:
        search = self.space.search
        for first in range(0, search.trials, search.generation):
            yield from self._generation(min(search.generation, search.trials - first))
        winners = self._finalists()
        if len(winners) > 1 and not self.space.is_trade_off:
            # The best of many noisy trials was lucky. A few are tried again, to find which is best without that luck.
            summaries = yield from self._replicate(FINALS, winners)
            winners = [max(zip(winners, summaries, strict=True), key=lambda pair: self._merit(pair[1]))[0]]
        yield from self._replicate(CONFIRMATION, winners)

    def _generation(self, count: int) -> Iterator[Grid]:
        """Yield a generation's three rounds: training, the first runs, and the other runs of the hopeful trials."""
        space, numbers = self.space, {each.model.id: each.model.number for each in self._trials}
        trials = []
        best = [each.parameters for each in _one_per_model(self._ranked())]
        for number, parameters in enumerate(self._proposer.propose(count, best), len(self._trials)):
            (model,) = space.models(SEARCH, number, parameters)
            # A model goes by the number of the first trial that used it.
            model = replace(model, number=numbers.setdefault(model.id, number))
            trials.append(Trial(number, parameters, model, space.procedures(parameters)))
        self._trials += trials
        yield space.round(SEARCH, [(each.model, []) for each in trials])

        for trial in trials:
            trial.state, trial.accuracy, _ = scoring.training_score(trial.model, space, self._pending)
        stages = {each: [*map(space.in_two_stages, each.procedures)] for each in trials if not each.state}
        yield from self._measure({trial: [first for first, _ in own] for trial, own in stages.items()})

        for trial in self._hopeless([trial for trial, own in stages.items() if any(a != b for a, b in own)]):
            trial.state = "stopped"
        yield from self._measure(
            {trial: [whole for _, whole in own] for trial, own in stages.items() if not trial.state}
        )
        for trial in trials:
            trial.state = trial.state or "complete"
            self._proposer.tell(trial.written())

    def _measure(self, cells: dict[Trial, list[PlannedProcedure]]) -> Iterator[Grid]:
        """Yield the round that runs these cells, and then score their trials."""
        yield self.space.round(SEARCH, [(trial.model, own) for trial, own in cells.items()])
        for trial, own in cells.items():
            score = scoring.score(trial.model, own, self.space, self._pending)
            trial.state, trial.estimates = score.flaw, scoring.estimates([score])

    def _gains(self, trials: Sequence[Trial]) -> NDArray[np.float64]:
        """Return the trials' values, shaped (trials, objectives) and signed so that more is better."""
        signs = [each.sign for each in self.space.objectives]
        return np.array([each.values for each in trials]).reshape(-1, len(signs)) * signs

    def _hopeless(self, trials: list[Trial]) -> list[Trial]:
        """Return the trials that enough others beat even at the hopeful end of their intervals."""
        trials, rivals = [each for each in trials if not each.state], [each for each in self._trials if each.estimates]
        hopes = np.array([self._margins(each) for each in trials]).reshape(-1, len(self.space.objectives))
        behind = dominators(self._gains(trials) + hopes, self._gains(rivals))
        enough = max(self.space.search.finalists, math.ceil(_HOPELESS_BEHIND * len(rivals)))
        return [trial for trial, count in zip(trials, behind, strict=True) if count >= enough]

    def _margins(self, trial: Trial) -> list[float]:
        """Return the half-width of the trial's interval for each objective.

        A single value is exact if nothing in it is random, and otherwise says nothing yet.
        """
        random = {each.experiment for each in trial.procedures if each.runs > 1}
        margins = []
        for objective, (_, margin) in zip(self.space.objectives, trial.estimates, strict=True):
            if math.isnan(margin):
                margin = math.inf if objective.experiment in random else 0
            margins.append(margin)
        return margins

    def _ranked(self) -> list[Trial]:
        """Return the different complete trials, ordered by how many others beat each."""
        complete = [each for each in self._trials if each.state == "complete"]
        cells = {each: (each.model.id, *(own.id for own in each.procedures)) for each in complete}
        different = sorted({cells[each]: each for each in reversed(complete)}.values(), key=lambda each: each.number)
        gains = self._gains(different)
        return [different[at] for at in dominators(gains, gains).argsort(kind="stable")]

    def _finalists(self) -> list[Trial]:
        """Return the best few trials or, for a trade-off, points spread along its front from end to end."""
        ranked, most = self._ranked(), self.space.search.finalists
        if not self.space.is_trade_off or not ranked:
            return (_one_per_model(ranked) if self.space.of_model else ranked)[:most]
        gains = self._gains(ranked)
        front = [each for each, count in zip(ranked, dominators(gains, gains), strict=True) if not count]
        front.sort(key=lambda each: (-self._gains([each])).tolist())
        return [front[at] for at in spread_out(self._gains(front), most)]

    def _replicate(self, stage: str, trials: list[Trial]) -> Generator[Grid, None, list[dict[str, Any]]]:
        """Yield a round that repeats the trials with fresh training seeds and runs, and return their summaries."""
        space, others = self.space, self.space.other_procedures if stage == CONFIRMATION else []
        fresh = {each: space.models(stage, each.model.number, each.parameters) for each in trials}
        yield space.round(stage, [(model, [*each.procedures, *others]) for each in trials for model in fresh[each]])
        for trial, models in fresh.items():
            scores = [scoring.score(model, trial.procedures, space, self._pending) for model in models]
            about = {"trial": trial.number, "parameters": space.described(trial.parameters)}
            if stage == CONFIRMATION:
                content, layout = space.study_content(trial.number, trial.parameters), self._store.layout
                about["study"] = portable_text(content, layout.root, layout.search("any"))
            self._fresh[stage].append(about | scoring.summary(scores, trial.procedures, space))
        return self._fresh[stage]

    def _merit(self, summary: dict[str, Any]) -> tuple[float, float]:
        """Return a finalist's sort key. A setting must mostly give models that count, before its value matters."""
        is_reliable = summary["counted"] > summary["models"] / 2
        gain = self.space.objectives[0].sign * summary["values"][0] if summary["values"] else -math.inf
        return is_reliable, gain


def _one_per_model(ranked: list[Trial]) -> list[Trial]:
    """Keep only the best trial of each model, since trials on one model share its luck."""
    best: dict[str, Trial] = {}
    for trial in ranked:
        best.setdefault(trial.model.id, trial)
    return list(best.values())
