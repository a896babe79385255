"""DLFuzz and ADAPT share one loop, which raises chosen neurons and pursues the inputs that cover new ones."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.rowwise import largest
from dlqa_core.generators.attacks.base import Unbounded, require_positive, require_steps
from dlqa_core.generators.attacks.queues import Queues
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.judge import is_wrong, relative_distance
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace
from dlqa_core.metrics.coverage.nc import NeuronCoverage

COVERAGE = NeuronCoverage(threshold=0.5)
_POPS_WITHOUT_BUDGET = 25


def incoming_weights(model: ModelUnderTest) -> Tensor:
    """Return each neuron's mean incoming weight.

    It is 0 where the layer before the neuron is not a convolution or a dense one of its width.
    """
    return torch.cat(
        [
            layer.weights.detach().flatten(1).mean(dim=1).float()
            if layer.weights is not None and len(layer.weights) == width
            else torch.zeros(width, device=model.device)
            for layer, width in zip(model.layers, model.widths, strict=True)
        ]
    )


class Strategies(ABC):
    """Strategies decide which neurons each seed raises. `lanes.turn` numbers the strategy that a seed is at."""

    @abstractmethod
    def preferences(self, lanes: Lanes, inputs: Tensor) -> Tensor:
        """Return a preference for each neuron, shaped (lanes, neurons). The highest are chosen."""

    def note(self, lanes: Lanes, covered: Tensor, wrong: Tensor) -> None:  # noqa: B027 (most need not learn)
        """Record which neurons the latest inputs covered, and which of those inputs the model got wrong."""

    def begin(self, lanes: Lanes, moved_on: Tensor) -> None:  # noqa: B027
        """Prepare for the lanes in `moved_on` to use their next strategy."""


@dataclass(frozen=True, kw_only=True)
class NeuronFuzzer(Unbounded, ABC):
    """A neuron fuzzer takes gradient steps that raise chosen neurons, and queues the inputs that add coverage."""

    needs = frozenset({"backpropagation", "activations"})
    is_fuzzer = True

    # How far a test may lie from its seed, as a share of the seed's L2 norm.
    distance: float = 0.5
    # What the gradient is multiplied by in a step.
    learning_rate: float = 0.1
    # How many neurons a step raises.
    neurons: int = 10
    # The steps from each input that is taken from a seed's queue.
    steps: int = 3
    # How many inputs are taken. By default 25 or, with a budget, as many as that allows.
    pops: int | None = None

    def __post_init__(self) -> None:
        for key, count in (
            ("neurons", self.neurons),
            ("steps", self.steps),
            ("pops", 1 if self.pops is None else self.pops),
        ):
            require_steps(key, count)
        for key in ("distance", "learning_rate"):
            require_positive(key, getattr(self, key))

    @abstractmethod
    def neuron_strategies(self, target: AttackTarget) -> Strategies: ...

    @abstractmethod
    def class_term(self, scores: Tensor, classes: Tensor) -> Tensor:
        """Return the part of the objective that concerns the classes. `classes` are the seed's five likeliest."""

    @property
    def has_an_end(self) -> bool:
        return self.pops is not None

    def passes(self) -> float:
        return (3 * self.steps + 1) * (self.pops or _POPS_WITHOUT_BUDGET)

    def attack(self, target: AttackTarget) -> None:
        lanes, strategies = target.lanes(), self.neuron_strategies(target)
        trace = target.trace(lanes.seed)
        lanes.classes, lanes.counts = largest(trace.scores, 5), COVERAGE.hits(trace).int()
        lanes.turn = torch.zeros_like(lanes.label)
        queues = Queues(len(target.seeds), lanes.index, lanes.seed)
        pops = self.pops or (None if target.has_budget else _POPS_WITHOUT_BUDGET)
        for _ in itertools.islice(itertools.count(), pops):
            has_any, popped = queues.pop(lanes.index)
            inputs = lanes.seed.index_put((has_any,), popped)
            lanes.turn = lanes.turn + ~has_any
            strategies.begin(lanes, ~has_any)
            self._walk(target, lanes, queues, strategies, inputs)
            lanes.keep(target.is_open(lanes))
            if not len(lanes):
                return

    def _objective(self, inputs: Tensor, trace: Trace, classes: Tensor, neurons: Tensor) -> Tensor:
        return 0.5 * trace.neurons.gather(1, neurons).sum(dim=1) + self.class_term(trace.scores, classes)

    def _walk(self, target: AttackTarget, lanes: Lanes, queues: Queues, strategies: Strategies, inputs: Tensor) -> None:
        """Take `steps` steps from one input of each seed, queueing those that add coverage and reporting failures."""
        chosen = lanes.classes, largest(strategies.preferences(lanes, inputs), self.neurons)
        gradients = target.value_and_gradient(inputs, self._objective, *chosen, traced=True).gradients
        for step in range(1, self.steps + 1):
            inputs = lanes.project(inputs.add(gradients, alpha=self.learning_rate))
            if step < self.steps:
                _, gradients, trace = target.value_and_gradient(inputs, self._objective, *chosen, traced=True)
            else:
                trace = target.trace(inputs)
            covered, wrong = COVERAGE.hits(trace), is_wrong(trace.scores, lanes.label)
            is_near = relative_distance(inputs, lanes.seed) < self.distance
            is_kept = is_near & (covered & (lanes.counts == 0)).any(dim=1)
            lanes.counts = lanes.counts + covered
            strategies.note(lanes, covered, wrong)
            queues.push(lanes.index[is_kept], inputs[is_kept])
            target.report(lanes, inputs, wrong & is_near)
