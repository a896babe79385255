"""DeepXplore looks for inputs on which similar models disagree."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.rowwise import broadcast_rows, norms
from dlqa_core.data.images import Images
from dlqa_core.generators.attacks.base import Unbounded, require_positive, require_steps
from dlqa_core.generators.attacks.neuron_fuzzing import COVERAGE
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.judge import is_wrong
from dlqa_core.harness.losses import of_class
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace, ValueAndGradient
from dlqa_core.harness.peers import Peer
from dlqa_core.harness.prerequisites import Prerequisite

_PEERS = (Peer(epochs=0.5), Peer(epochs=2))
# The sides of the two windows on a 28-pixel image. They grow and shrink with the image.
_WINDOWS, _USUAL_SIDE = {"occlusion": 10, "blackout": 6}, 28


@dataclass(frozen=True, kw_only=True)
class DeepXplore(Unbounded):
    """DeepXplore takes gradient steps that part the model from two peers, trained for half and double its epochs.

    It departs from its source in these ways. By default it has no `constraint`, where the original applies one of the
    three to every image. Its step size and its limit of steps are dlqa's own. Its peers are the model's own
    architecture, and not other networks. Seeds share their coverage, and windows scale with the image.
    """

    name = "deepxplore"
    paper = "Pei et al. 2017"
    needs = frozenset({"backpropagation", "activations", "a recipe"})

    # Which changes a step may make.
    constraint: Literal["none", "light", "occlusion", "blackout"] = "none"
    # The most steps from a seed.
    steps: int = 50
    # The size of a step, as a share of the range of pixels.
    step_size: float = 10 / 255
    # The weight of lowering the model's own logit.
    model_weight: float = 1.0
    # The weight of raising an uncovered neuron in each model.
    neuron_weight: float = 0.1

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)
        require_positive("step_size", self.step_size)

    def prerequisites(self, data: Images) -> list[Prerequisite]:
        return [*_PEERS]

    def passes(self) -> float:
        return 4 * self.steps

    def attack(self, target: AttackTarget) -> None:
        """Move all seeds together, each step aiming at a neuron that the seeds finished so far have left uncovered."""
        lanes, peers = target.lanes(), [peer.model(target.subject) for peer in _PEERS]
        for peer in peers:
            lanes.keep(peer.scores(lanes.seed).argmax(dim=1) == lanes.label)
        lanes.x = lanes.seed
        models: list[AttackTarget | ModelUnderTest] = [target, *peers]
        is_covered = lanes.x.new_zeros(1 + len(peers), sum(target.subject.model.widths), dtype=torch.bool)
        for _ in range(self.steps + 1):
            if not len(lanes):
                return
            evaluations: list[ValueAndGradient] = []
            for model, covered in zip(models, is_covered, strict=True):
                open_neurons = (~covered | covered.all()).nonzero().squeeze(1)
                neurons = open_neurons[target.rng.whole((len(lanes),), 0, len(open_neurons) - 1)]
                weights = lanes.x.new_full((len(lanes),), -self.model_weight if model is target else 1.0)
                evaluations.append(
                    model.value_and_gradient(lanes.x, self._objective, lanes.label, neurons, weights, traced=True)
                )
            predicted = torch.stack([evaluated.trace.predicted for evaluated in evaluations])
            wrong = is_wrong(evaluations[0].trace.scores, lanes.label)
            is_done = wrong | (predicted[1:] != lanes.label).any(dim=0)
            is_covered |= torch.stack([COVERAGE.hits(evaluated.trace)[is_done].any(dim=0) for evaluated in evaluations])
            target.report(lanes, lanes.x, wrong)
            gradients = torch.stack([evaluated.gradients for evaluated in evaluations]).sum(dim=0)
            gradients /= broadcast_rows(norms(gradients) / gradients[0].numel() ** 0.5 + 1e-5, gradients)
            lanes.x = lanes.project(lanes.x + self.step_size * self.constrained(target, lanes, gradients))
            lanes.keep(~is_done)

    def _objective(self, inputs: Tensor, trace: Trace, labels: Tensor, neurons: Tensor, weights: Tensor) -> Tensor:
        return weights * of_class(trace.scores, labels) + self.neuron_weight * of_class(trace.neurons, neurons)

    def constrained(self, target: AttackTarget, lanes: Lanes, gradients: Tensor) -> Tensor:
        """Return the direction of the step that the `constraint` allows, given the gradients."""
        if self.constraint == "none":
            return gradients
        if self.constraint == "light":
            return gradients.mean(dim=(1, 2, 3), keepdim=True).expand_as(gradients)
        masks = []
        for length in gradients.shape[2:]:
            side = max(1, round(_WINDOWS[self.constraint] * length / _USUAL_SIDE))
            first = target.rng.whole((len(lanes), 1), 0, length - side)
            if self.constraint == "occlusion":
                first.fill_((length - side) // 2)
            places = torch.arange(length, device=gradients.device)
            masks.append((places >= first) & (places < first + side))
        window = masks[0][:, None, :, None] & masks[1][:, None, None, :]
        if self.constraint == "occlusion":
            return gradients * window
        return -(window & ((gradients * window).sum(dim=(1, 2, 3), keepdim=True) < 0)).float().expand_as(gradients)
