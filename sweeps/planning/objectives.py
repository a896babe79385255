"""Work out what a search optimises on one dataset and model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from analysis.results.layout import TRAINING
from dlqa_core.base.errors import InputError, at, unknown
from dlqa_core.experiments import training
from dlqa_core.experiments.outcome import Measure
from sweeps.planning.grid import Grid
from sweeps.studyfile.search import Claim, SearchEntry

Role = Literal["generator", "metric"]


@dataclass(frozen=True)
class Objective:
    """An objective is a measure to maximise or minimise or, for a claim, one method's lead in it."""

    # An alias, or `training`.
    experiment: str
    measure: str
    title: str
    direction: Literal["maximise", "minimise"]
    # For a claim: whether it is about generators or metrics, and those two. The value is the first's less the second's.
    role: Role | None = None
    rivals: tuple[str, ...] = ()

    @property
    def sign(self) -> int:
        return 1 if self.direction == "maximise" else -1


def objectives_of(search: SearchEntry, grid: Grid) -> list[Objective]:
    """Match the search's measures, or its claim, with what the grid's experiments measure."""
    measures = {(TRAINING, each.name): each for each in training.measures(grid.data)}
    measures |= {(own.experiment, each.name): each for own in grid.procedures for each in own.procedure.measures()}
    if search.claim:
        with at("claim"):
            return [_reversal(search.claim, grid, measures)]
    objectives: list[Objective] = []
    for direction in ("maximise", "minimise"):
        for name in getattr(search, direction):
            with at(direction):
                key = _find(name, measures)
                if key in [(each.experiment, each.measure) for each in objectives]:
                    raise InputError(f"{'.'.join(key)} is named twice.")
            objectives.append(Objective(*key, measures[key].title, direction))
    if len({each.title for each in objectives}) < len(objectives):
        return [replace(each, title=f"{each.title} in {each.experiment}") for each in objectives]
    return objectives


def _find(name: str, measures: Mapping[tuple[str, str], Measure]) -> tuple[str, str]:
    """Return the experiment and the measure that `measure` or `experiment.measure` stands for."""
    found = [key for key in measures if name in (key[1], ".".join(key))]
    if not found:
        raise unknown("measure", name, dict.fromkeys(".".join(key) if "." in name else key[1] for key in measures))
    if len(found) > 1:
        raise InputError(f"Several experiments measure {name}. Say which: {', '.join(map('.'.join, found))}.")
    if measures[found[0]].is_curve:
        raise InputError(f"{name} is a curve, and a search needs one value of each run.")
    return found[0]


def _reversal(claim: Claim, grid: Grid, measures: Mapping[tuple[str, str], Measure]) -> Objective:
    """Return the objective that reverses a claim, by minimising the lead of the method said to be higher."""
    with at("measure"):
        experiment, measure = _find(claim.measure, measures)
    procedures = [each.names for each in grid.procedures if each.experiment == experiment]
    aliases: dict[Role, list[str]] = {
        "generator": [each.generator for each in procedures],
        "metric": [each.metric for each in procedures],
    }
    role = max(aliases, key=lambda role: (claim.higher in aliases[role]) + (claim.lower in aliases[role]))
    for key, alias in (("higher", claim.higher), ("lower", claim.lower)):
        if not alias or alias not in aliases[role]:
            raise unknown(f"{role} of {experiment}", alias, dict.fromkeys(filter(None, aliases[role])), key)
    title = f"lead of {claim.higher} over {claim.lower} in {measures[experiment, measure].title}"
    return Objective(experiment, measure, title, "minimise", role, (claim.higher, claim.lower))
