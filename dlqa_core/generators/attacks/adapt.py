"""ADAPT is a neuron fuzzer that learns, by a genetic algorithm, which neurons to raise."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dlqa_core.base.errors import require
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import largest
from dlqa_core.generators.attacks.neuron_fuzzing import NeuronFuzzer, Strategies, incoming_weights
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.losses import of_class
from dlqa_core.harness.model_under_test import ModelUnderTest

_KINDS = ("normalisation", "pooling", "convolution", "dense", "activation", "merge", "other")
_FEATURES, _FIXED_FEATURES, _BOUND = 29, 17, 5
_GENERATIONS_REMEMBERED = 3


@dataclass(frozen=True, kw_only=True)
class Adapt(NeuronFuzzer):
    """ADAPT raises the neurons whose features best match a strategy, and evolves the strategies for coverage.

    Each seed has a population of strategies of its own.

    Unlike the authors' code, it clips each step to legal pixels, and holds its failures to `distance` too.
    """

    name = "adapt"
    paper = "Lee et al. 2020"

    # The strategies in a generation.
    population: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        require(2 <= self.population <= 200, "population", "from 2 to 200", self.population)

    def neuron_strategies(self, target: AttackTarget) -> Strategies:
        return EvolvingStrategies(target, self.population)

    def class_term(self, scores: Tensor, classes: Tensor) -> Tensor:
        return -0.5 * of_class(scores.double().softmax(dim=1), classes[:, 0])


def fixed_features(model: ModelUnderTest) -> Tensor:
    """Encode each neuron's quarter of the depth, band of incoming weight and kind of layer, shaped (neurons, 17)."""
    widths, weights = torch.tensor(model.widths, device=model.device), incoming_weights(model)
    quarters = torch.arange(len(widths), device=model.device) * 4 // len(widths)
    kinds = widths.new_tensor([_KINDS.index(layer.kind) for layer in model.layers])
    bands = (largest(weights).argsort() * 10 // len(weights)).clamp(max=5)
    parts = (
        one_hot(quarters.repeat_interleave(widths), 4),
        one_hot(bands, 6),
        one_hot(kinds.repeat_interleave(widths), 7),
    )
    return torch.cat(parts, dim=1).float()


def parents(covered: Tensor, is_used: Tensor, count: int) -> Tensor:
    """Choose `count` strategies to breed from: a greedy cover of the neurons, and then those that cover most.

    `covered` is shaped (seeds, strategies, neurons).
    """
    covered, seeds = covered.float(), torch.arange(len(covered), device=covered.device)
    # Under 1, so that it only decides among those that add equally many.
    preference = (covered.sum(dim=2) / (covered.shape[2] + 1)).masked_fill_(~is_used, -torch.inf)
    uncovered, chosen = torch.ones_like(covered[:, 0]), []
    for _ in range(count):
        best = (torch.bmm(covered, uncovered.unsqueeze(2)).squeeze(2) + preference).argmax(dim=1)
        preference[seeds, best] = -torch.inf
        uncovered *= 1 - covered[seeds, best]
        chosen.append(best)
    return torch.stack(chosen, dim=1)


def children(vectors: Tensor, count: int, rng: TorchRng) -> Tensor:
    """Breed `count` strategies, each feature of which comes from either of two random parents, with noise.

    `vectors` is shaped (seeds, parents, features).
    """
    shape = (len(vectors), count, vectors.shape[2])
    first, second = (rng.whole((*shape[:2], 1), 0, vectors.shape[1] - 1) for _ in range(2))
    inherited = vectors.gather(1, torch.where(rng.signs(shape) > 0, first, second))
    return (inherited + rng.normal(shape)).clamp_(-_BOUND, _BOUND)


class EvolvingStrategies(Strategies):
    """ADAPT's strategies are vectors of feature weights, bred anew whenever a seed has used a whole generation.

    Each seed's latest generations lie in a ring buffer, with the neurons that each strategy covered.
    """

    def __init__(self, target: AttackTarget, population: int) -> None:
        self._rng, self._population = target.rng, population
        self._fixed = fixed_features(target.subject.model)
        seeds, neurons, self._ring = len(target.seeds), len(self._fixed), _GENERATIONS_REMEMBERED * population
        self._vectors = self._fixed.new_empty(seeds, self._ring, _FEATURES)
        self._vectors[:, :population] = self._rng.uniform((seeds, population, _FEATURES), -_BOUND, _BOUND)
        self._covered = self._fixed.new_zeros(seeds, self._ring, neurons, dtype=torch.bool)
        self._in_failure = torch.zeros_like(self._covered[:, 0])

    def preferences(self, lanes: Lanes, inputs: Tensor) -> Tensor:
        fixed, in_failure, never, by_decile = self._vectors[lanes.index, lanes.turn % self._ring].split(
            [_FIXED_FEATURES, 1, 1, 10], dim=1
        )
        is_covered = lanes.counts > 0
        deciles = largest(lanes.counts).argsort(dim=1) * 10 // is_covered.sum(dim=1, keepdim=True).clamp(min=1)
        by_count = torch.where(is_covered, by_decile.gather(1, deciles.clamp_(max=9)), never)
        return fixed @ self._fixed.T + in_failure * self._in_failure[lanes.index] + by_count

    def note(self, lanes: Lanes, covered: Tensor, wrong: Tensor) -> None:
        self._covered[lanes.index, lanes.turn % self._ring] |= covered
        self._in_failure[lanes.index] |= covered & wrong.unsqueeze(1)

    def begin(self, lanes: Lanes, moved_on: Tensor) -> None:
        is_due = moved_on & (lanes.turn % self._population == 0)
        if not is_due.any():
            return
        seeds, turn = lanes.index[is_due], lanes.turn[is_due].unsqueeze(1)
        ring = torch.arange(self._ring, device=seeds.device)
        chosen = parents(self._covered[seeds], ring < turn, self._population // 2)
        places = seeds.unsqueeze(1), (turn + ring[: self._population]) % self._ring
        self._vectors[places] = children(self._vectors[seeds.unsqueeze(1), chosen], self._population, self._rng)
        self._covered[places] = False
