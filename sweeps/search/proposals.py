"""Optuna proposes the trials of a search. They depend on the earlier generations alone, never on the workers."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import optuna
from optuna.trial import FrozenTrial, TrialState

from dlqa_core.base.identity import random_stream
from dlqa_core.models.space import spread_over
from sweeps.planning.search_space import SearchSpace
from sweeps.search.distributions import distributions_of

# Where methods are open, one trial in this many tries other methods on one of the best models, which costs no training.
_REUSE_EVERY = 3
_DRAWS_FOR_NEW_METHODS = 20


class Proposer:
    """The proposer chooses each trial's parameters, first from a Latin hypercube and then with Optuna's TPE."""

    def __init__(self, space: SearchSpace, recorded: Sequence[dict[str, Any]]) -> None:
        """The `recorded` trials are proposed again as they are, even if another release of Optuna would not."""
        # Trials from the first failure on are proposed afresh, since the failure may not recur.
        sound = itertools.takewhile(lambda trial: trial["state"] != "failed", recorded)
        self._space, self._recorded = space, [each["parameters"] for each in sound]
        self._seed = space.grid.seed, space.grid.data.identity
        self._hypercube = spread_over(space.dimensions, space.first_trials, random_stream("hypercube", *self._seed))
        self._distributions = distributions_of(space.dimensions)
        self._history = optuna.create_study(directions=directions(space))
        self._made: list[dict[str, Any]] = []

    def propose(self, count: int, best: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Return the parameters of the next generation. `best` has those of the best trials so far."""
        study, first = None, len(self._made)
        for number in range(first, first + count):
            parameters = self._settled(number) or self._on_trained_model(
                number, best[(number - first) // _REUSE_EVERY :]
            )
            if parameters is None:
                # A copy, in which the generation's earlier trials are running, so that the next keeps away from them.
                study = study or self._with_running(self._made[first:])
                seed = int(random_stream("proposal", *self._seed, number).integers(2**31))
                study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1)
                parameters = study.ask(self._distributions).params
            elif study:
                study.add_trial(self._running(parameters))
            self._made.append(parameters)
        return self._made[first:]

    def tell(self, trial: Mapping[str, Any]) -> None:
        self._history.add_trial(as_optuna_trial(trial, self._space))

    def _settled(self, number: int) -> dict[str, Any] | None:
        """Return a trial's parameters if the record or the hypercube already fixes them."""
        return next((each[number] for each in (self._recorded, self._hypercube) if number < len(each)), None)

    def _on_trained_model(self, number: int, best: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
        """Return untried methods on one of the best models, if it is this trial's turn to reuse a model."""
        space = self._space
        if best and space.of_model and space.of_methods and number % _REUSE_EVERY == _REUSE_EVERY - 1:
            random = random_stream("methods", *self._seed, number)
            draws = spread_over(space.of_methods, _DRAWS_FOR_NEW_METHODS, random)
            return next((new for model in best for each in draws if (new := {**model, **each}) not in self._made), None)
        return None

    def _with_running(self, running: Sequence[dict[str, Any]]) -> optuna.Study:
        """Return a copy of the history to which these trials are added as running."""
        study = optuna.create_study(directions=directions(self._space))
        study.add_trials([*self._history.get_trials(deepcopy=False), *map(self._running, running)])
        return study

    def _running(self, parameters: dict[str, Any]) -> FrozenTrial:
        return optuna.create_trial(state=TrialState.RUNNING, params=parameters, distributions=self._distributions)


def directions(space: SearchSpace) -> list[Literal["maximize", "minimize"]]:
    return ["maximize" if each.sign > 0 else "minimize" for each in space.objectives]


def as_optuna_trial(trial: Mapping[str, Any], space: SearchSpace) -> FrozenTrial:
    """Convert a recorded trial for Optuna.

    One that ended early is pruned, and one with no value breaks a constraint.
    """
    state, values = trial["state"], trial["values"]
    shortfall = space.search.min_accuracy - trial["accuracy"] if state == "inaccurate" else float(not values)
    return optuna.create_trial(
        state={"complete": TrialState.COMPLETE, "failed": TrialState.FAIL}.get(state, TrialState.PRUNED),
        values=values if state == "complete" else None,
        params=trial["parameters"],
        distributions=distributions_of(space.dimensions),
        intermediate_values={0: values[0]} if state == "stopped" and len(values) == 1 else None,
        constraints={"usable": shortfall},
        user_attrs={key: trial[key] for key in ("state", "accuracy", "model_id")},
    )
