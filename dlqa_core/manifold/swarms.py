"""Search the space of codes with particle swarms, which all advance as one batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng

INERTIA, OWN_PULL, NEIGHBOURS_PULL = 0.2, 0.8, 0.3
NEIGHBOURS, LEAST_PARTICLES = 4, 8
# Positions stay within this many standard deviations, which spans the prior.
REACH = 3


def fitness_of(codes: Tensor, uncertainty: Tensor, plausibility_weight: float, uncertainty_weight: float) -> Tensor:
    """Score each code by how plausible it is under the prior, and by how uncertain its class is."""
    return (
        plausibility_weight * codes.square().neg_().exp_().mean(dim=-1) + uncertainty_weight * (uncertainty / 2).tanh()
    )


def _positions_of(positions: Tensor, particles: Tensor) -> Tensor:
    return positions.gather(1, particles.unsqueeze(2).expand(-1, -1, positions.shape[2]))


def best_positions(
    fitness: Callable[[Tensor], Tensor], swarms: int, dimensions: int, steps: int, rng: TorchRng
) -> Tensor:
    """Run the swarms, and return the fittest position that each found.

    `fitness` takes positions shaped (swarms, particles, dimensions).
    """
    positions = rng.normal((swarms, max(LEAST_PARTICLES, dimensions), dimensions)).clamp_(-REACH, REACH)
    velocities, bests, best_values = torch.zeros_like(positions), positions, fitness(positions)
    for _ in range(steps):
        nearest = torch.cdist(positions, positions, p=1).topk(NEIGHBOURS, largest=False).indices
        nearest_values = best_values.gather(1, nearest.flatten(1)).view_as(nearest)
        leaders = nearest.gather(2, nearest_values.argmax(dim=2, keepdim=True))
        own, shared = rng.uniform((2, *positions.shape))
        velocities.mul_(INERTIA).addcmul_(own, bests - positions, value=OWN_PULL)
        velocities.addcmul_(shared, _positions_of(bests, leaders.squeeze(2)) - positions, value=NEIGHBOURS_PULL)
        positions = (positions + velocities).clamp_(-REACH, REACH)
        values = fitness(positions)
        bests = torch.where((values > best_values).unsqueeze(2), positions, bests)
        best_values = values.fmax(best_values)
    return _positions_of(bests, best_values.argmax(dim=1, keepdim=True)).squeeze(1)
