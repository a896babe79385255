"""DLFuzz is a neuron fuzzer that chooses its neurons by fixed strategies."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.rowwise import largest
from dlqa_core.generators.attacks.neuron_fuzzing import COVERAGE, NeuronFuzzer, Strategies, incoming_weights
from dlqa_core.generators.attacks.target import AttackTarget, Lanes

Strategy = Literal["most_covered", "least_covered", "heaviest", "near_threshold"]


@dataclass(frozen=True, kw_only=True)
class DlFuzz(NeuronFuzzer):
    """DLFuzz raises the runner-up classes, and the neurons that each of its `strategies` chooses in turn.

    It departs from its source by sharing ADAPT's loop and step: 0.1 times the raw gradient, within a distance of 0.5.
    The original takes steps of 0.02 along a gradient that is normalised by its root mean square, within a distance of
    0.02.
    """

    name = "dlfuzz"
    paper = "Guo et al. 2018"

    # Of `most_covered`, `least_covered`, `heaviest` and `near_threshold`.
    strategies: tuple[Strategy, ...] = ("most_covered", "least_covered", "heaviest")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.strategies) > 0, "strategies", "at least one", [])

    def neuron_strategies(self, target: AttackTarget) -> Strategies:
        return _RoundRobinStrategies(self.strategies, target)

    def class_term(self, scores: Tensor, classes: Tensor) -> Tensor:
        likeliest = scores.gather(1, classes)
        return 0.5 * likeliest[:, 1:].sum(dim=1) - likeliest[:, 0]


class _RoundRobinStrategies(Strategies):
    """Each seed cycles through DLFuzz's named strategies."""

    def __init__(self, names: tuple[Strategy, ...], target: AttackTarget) -> None:
        self._names, self._target = names, target
        weights = incoming_weights(target.subject.model)
        self._is_heavy = torch.zeros_like(weights).index_fill_(0, largest(weights, math.ceil(len(weights) / 10)), 1)

    def preferences(self, lanes: Lanes, inputs: Tensor) -> Tensor:
        each = torch.stack([self._under(name, lanes, inputs) for name in self._names])
        return each[lanes.turn % len(self._names), torch.arange(len(lanes), device=each.device)]

    def _under(self, name: Strategy, lanes: Lanes, inputs: Tensor) -> Tensor:
        """Return each lane's preference for each neuron under one strategy."""
        if name == "heaviest":
            return self._is_heavy + self._target.rng.uniform(lanes.counts.shape)
        if name == "near_threshold":
            scaled = []
            for layer in self._target.trace(inputs).layers:
                low, high = layer.aminmax(dim=1, keepdim=True)
                scaled.append(((layer - low) / (high - low)).nan_to_num_(0))
            return -(torch.cat(scaled, dim=1) - COVERAGE.threshold).abs()
        return lanes.counts.float() * (1 if name == "most_covered" else -1)
