"""ExpGA breeds the real rows for which LIME says that a sensitive column matters most."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.draws import weighted_choice
from dlqa_core.base.errors import require
from dlqa_core.base.identity import random_stream
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Phase
from dlqa_core.generators.fairness.steps import of_lanes, probability_gap
from dlqa_core.harness.input_space import pick
from dlqa_core.harness.subject import Subject

_MOST_CANDIDATES, _SHARE_KEPT = 1000, 0.2
_KERNEL_WIDTH = 0.75
_MOST_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True, kw_only=True)
class ExpGa(Generator):
    """ExpGA explains real rows with LIME, and breeds those whose sensitive columns rank best.

    It starts from the best fifth of the seeds.
    """

    name = "expga"
    paper = "Fan et al. 2022"
    uses_seeds = False

    # The points that LIME labels. One sample serves all its explanations.
    samples: int = 5000
    # The paper's is the widest gap in probability between twins. The code's is 3 for an IDI, and else 1.
    fitness: Literal["gap", "label"] = "gap"
    # The chance of a crossover.
    crossover: float = 0.9
    # The chance of a mutation.
    mutation: float = 0.05

    def __post_init__(self) -> None:
        require(10 <= self.samples <= 1_000_000, "samples", "from 10 to 1,000,000", self.samples)
        for key in ("crossover", "mutation"):
            require(0 <= getattr(self, key) <= 1, key, "from 0 to 1", getattr(self, key))

    def explore(self, phase: Phase) -> None:
        candidates = phase.seed_rows[:_MOST_CANDIDATES]
        seeds = phase.set_up(("expga", self.samples, phase.seeds_key), lambda subject: self._seeds(subject, candidates))
        proposals = seeds[pick(phase.uniform(phase.proposals), len(seeds))]
        for _ in phase.rounds():
            checked = phase.check(proposals)
            fitness = 1.0 + 2 * checked.is_idi if self.fitness == "label" else probability_gap(checked.logits)
            parents = of_lanes(checked.inputs, selected(fitness, phase.active, phase.uniform(1).squeeze(2)))
            mutants = phase.space.at(phase.uniform(phase.proposals, parents.shape[2]))
            is_redrawn = (phase.uniform(phase.proposals, parents.shape[2]) < self.mutation) & phase.space.is_movable
            proposals = torch.where(is_redrawn, mutants, self._crossed(phase, parents).unsqueeze(2))

    def _crossed(self, phase: Phase, parents: Tensor) -> Tensor:
        """Let each two lanes exchange a run of adjacent columns. They were drawn at random, and so are their pairs."""
        lanes, columns = (torch.arange(size, device=parents.device) for size in parents.shape[1:])
        for_chance, *for_ends = phase.uniform(3)[:, lanes // 2 * 2, :, None].unbind(2)
        first, last = (pick(each, len(columns)) for each in for_ends)
        is_exchanged = (first.minimum(last) <= columns) & (columns <= first.maximum(last)) & phase.space.is_free
        partners = parents[:, (lanes ^ 1).clamp(max=len(lanes) - 1)]
        return torch.where(is_exchanged & (for_chance < self.crossover), partners, parents)

    def _seeds(self, subject: Subject, candidates: Tensor) -> Tensor:
        """Return the fifth of the candidates in whose explanations a sensitive column ranks best."""
        rows, space = subject.training.inputs.astype(float), subject.space
        mean, deviation = rows.mean(axis=0), np.maximum(rows.std(axis=0), 1e-9)
        drawn = random_stream("lime", subject.data.identity).normal(mean, deviation, (self.samples, len(mean)))
        points = space.clip(subject.model.as_inputs(drawn.round()))
        chances = subject.model.logits(points).double().sigmoid().nan_to_num()
        centre, scale = (
            torch.tensor(each, device=points.device) for each in (mean, np.where(deviation > 1e-6, deviation, 1))
        )
        sizes = lime_coefficients((candidates - centre) / scale, (points - centre) / scale, chances).abs()
        ranks = (sizes > sizes[:, space.sensitive].amax(dim=1, keepdim=True)).sum(dim=1)
        return candidates[ranks.argsort(stable=True)[: math.ceil(_SHARE_KEPT * len(candidates))]]


def selected(fitness: Tensor, is_member: Tensor, uniform: Tensor) -> Tensor:
    """Draw members with replacement in proportion to their fitness, or uniformly if none has any."""
    weights = fitness * is_member
    return weighted_choice(torch.where(weights.sum(dim=1, keepdim=True) > 0, weights, is_member), uniform)


def lime_coefficients(candidates: Tensor, points: Tensor, chances: Tensor) -> Tensor:
    """Fit a ridge regression for each candidate, in which the points count by their nearness to it."""
    columns = points.shape[1]
    design = torch.cat([points, torch.ones_like(points[:, :1])], dim=1)
    # The intercept is not penalised.
    penalty = torch.diag(torch.cat([points.new_ones(columns), points.new_full((1,), 1e-12)]))
    coefficients = []
    for block in candidates.split(max(1, _MOST_VALUES_AT_ONCE // design.numel())):
        weights = (-torch.cdist(block, points).square() / (2 * _KERNEL_WIDTH**2 * columns)).exp()
        weighted = design.T * weights[:, None]
        coefficients.append(torch.linalg.solve(weighted @ design + penalty, weighted @ chances)[:, :-1])
    return torch.cat(coefficients)
