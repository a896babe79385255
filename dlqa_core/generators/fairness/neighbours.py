"""The neighbour sweep shows what near-duplicates alone can score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.rowwise import first_of_each
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.uniform import Random
from dlqa_core.metrics.coverage.criteria import keys_by_run


@dataclass(frozen=True, kw_only=True)
class Neighbours(Random):
    """The neighbour sweep draws uniformly, and then checks each input one step from an IDI, the oldest IDI first.

    It is a control. A metric cannot guide its local phase, whose order is fixed.
    """

    name = "neighbours"
    paper = "Sano, Kitamura and Takada 2022"
    reads_tensors = True

    def exploit(self, phase: Phase, start: Checked) -> None:
        # Each run's place in its queue, which has the steps from its first IDI, then those from its second, and so on.
        position = torch.zeros_like(start.choice[:, 0])
        for _ in phase.rounds():
            proposals, wanted, window = phase.uniform_inputs(), phase.active.sum(dim=1), 4 * phase.shape[1]
            counts, idis = phase.found()
            ends = 2 * len(phase.space.movable) * counts
            while True:
                places = position[:, None] + torch.arange(window, device=position.device)
                steps, is_open = _steps(phase, counts, idis, places)
                is_open &= places < ends[:, None]
                if ((is_open.sum(dim=1) >= wanted) | (position + window >= ends)).all():
                    break
                window *= 2
            turns = is_open.cumsum(dim=1)
            run, place = (is_open & (turns <= wanted[:, None])).nonzero(as_tuple=True)
            # The active lanes take them in turn. Those that are left over keep their uniform draws.
            lanes = phase.active.byte().argsort(dim=1, descending=True, stable=True)
            proposals[run, lanes[run, turns[run, place] - 1]] = steps[run, place, None]
            position = position.scatter_reduce(0, run, places[run, place] + 1, "amax")
            phase.check(proposals)


def _steps(phase: Phase, counts: Tensor, idis: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inputs at those places of each run's queue, and whether each is new and the first of its kind."""
    space, moves = phase.space, 2 * len(phase.space.movable)
    own = (places // moves).minimum(counts[:, None] - 1)
    origins = idis[(own + (counts.cumsum(dim=0) - counts)[:, None]).clamp(0, len(idis) - 1)]
    # A step out of bounds is clipped back to its IDI, which is not new.
    steps = space.step(origins, space.movable[places % moves // 2], places % 2 == 0)
    keys = keys_by_run(space.keys(steps), torch.arange(len(steps), device=steps.device)[:, None]).flatten()
    is_first = torch.zeros_like(keys, dtype=torch.bool).index_fill_(0, first_of_each(keys), True)
    return steps, is_first.view_as(places) & phase.is_new(steps)
