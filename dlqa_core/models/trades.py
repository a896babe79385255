"""TRADES (H. Zhang et al. 2019) trains a network to also keep its outputs steady within epsilon of each image."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from dlqa_core.base.errors import require
from dlqa_core.models.base import Network, per_class

_START_NOISE = 0.001
# The usual epsilon and step for grey images, and for colour.
_GREY, _COLOUR = (0.1, 0.02), (0.031, 0.007)


@dataclass(frozen=True, kw_only=True)
class Trades:
    """TRADES (H. Zhang et al. 2019) adds a penalty for outputs that change when an image changes slightly."""

    # The largest change of a pixel. By default 0.1 for grey images, and 0.031 for colour.
    epsilon: float | None = None
    # The weight of the penalty.
    beta: float = 6.0
    # The steps of the search for the worst change.
    steps: int = 10

    def __post_init__(self) -> None:
        require(self.epsilon is None or 0 < self.epsilon <= 1, "epsilon", "above 0 and at most 1", self.epsilon)
        require(self.beta >= 0, "beta", "at least 0", self.beta)
        require(1 <= self.steps <= 1000, "steps", "from 1 to 1,000", self.steps)

    def perturbed(self, network: Network, images: Tensor) -> Tensor:
        """Move each image within epsilon so as to change the network's outputs the most.

        The search runs in evaluation mode. Its steps together always span about twice epsilon.
        """
        usual, usual_step = _GREY if images.shape[1] == 1 else _COLOUR
        epsilon = self.epsilon or usual
        step = usual_step * (epsilon / usual) * (10 / self.steps)
        low, high = (images - epsilon).clamp_(min=0), (images + epsilon).clamp_(max=1)
        network.eval()
        with torch.no_grad():
            clean = network(images)
        moved = images + _START_NOISE * torch.randn_like(images)
        for _ in range(self.steps):
            (gradient,) = torch.autograd.grad(_divergence(clean, network(moved.requires_grad_())), moved)
            moved = (moved.detach() + step * gradient.sign()).clamp_(low, high)
        network.train()
        return moved

    def penalty(self, network: Network, images: Tensor, logits: Tensor) -> Tensor:
        return self.beta * _divergence(logits, network(self.perturbed(network, images)))


def _divergence(clean: Tensor, moved: Tensor) -> Tensor:
    first, second = (per_class(each).log_softmax(dim=1) for each in (clean, moved))
    return kl_div(second, first, reduction="batchmean", log_target=True)
