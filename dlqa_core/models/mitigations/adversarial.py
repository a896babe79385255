"""Train a network so that an adversary cannot tell the group from its output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from dlqa_core.base.errors import InputError, require
from dlqa_core.base.identity import random_stream
from dlqa_core.data.table import Table
from dlqa_core.models.base import Architecture, Network, TrainingSpec
from dlqa_core.models.fitting import optimiser_for, seeded
from dlqa_core.models.mitigations.base import Mitigation

# The adversary has a handful of weights, and must keep up with the network. Their decay damps the chase.
_ADVERSARY_RATE, _ADVERSARY_DECAY = 0.1, 0.003


class _Adversary(nn.Module):
    """The adversary predicts the group from a logit, whose sigmoid it may sharpen, and perhaps from the label."""

    def __init__(self, groups: int, *, sees_labels: bool) -> None:
        super().__init__()
        self._sees_labels = sees_labels
        self.sharpness = nn.Parameter(torch.ones(()))
        self.weight = nn.Parameter(torch.zeros(3 if sees_labels else 1, groups))
        # With the labels it has a bias for each, so that what they tell of the group is not sought in the logit.
        self.bias = nn.Parameter(torch.zeros(2, groups))

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        seen = ((1 + self.sharpness.abs()) * logits).sigmoid()[:, None] - 0.5
        if not self._sees_labels:
            return seen @ self.weight + self.bias[0]
        seen = torch.cat([seen, seen * labels[:, None], seen * (1 - labels[:, None])], dim=1)
        return seen @ self.weight + self.bias[labels.long()]


@dataclass(frozen=True, kw_only=True)
class Adversarial(Mitigation):
    """Adversarial debiasing trains a network against an adversary that guesses the group from its output.

    Its learning rate falls to 0 over the epochs, and such networks train one at a time.
    """

    name = "adversarial"
    paper = "Zhang, Lemoine and Mitchell 2018"

    # The gap that the adversary is to close.
    constraint: Literal["demographic_parity", "equalized_odds"] = "demographic_parity"
    # How much the adversary's loss counts against the network's own: the paper's alpha.
    weight: float = 1.0

    def __post_init__(self) -> None:
        require(self.weight >= 0, "weight", "at least 0", self.weight)

    def train(
        self, architecture: Architecture, table: Table, specs: Sequence[TrainingSpec], device: torch.device
    ) -> list[Network]:
        networks = [architecture.untrained(table, spec) for spec in specs]
        if None in networks:
            raise InputError(
                f"adversarial needs a network that is trained by gradients, which {architecture.name} is not."
            )
        return [self._trained(each, table, spec, device) for each, spec in zip(networks, specs, strict=True) if each]

    def _trained(self, network: Network, table: Table, spec: TrainingSpec, device: torch.device) -> Network:
        data, order = spec.data, random_stream("order", spec.seed)
        inputs, labels = (torch.tensor(each, device=device).float() for each in (data.inputs, data.labels))
        groups = torch.tensor(table.groups_of(data.inputs), device=device)
        adversary = _Adversary(table.group_count, sees_labels=self.constraint == "equalized_odds").to(device)
        optimisers = (
            optimiser_for(network.placed(device).train(), spec.recipe),
            torch.optim.Adam(adversary.parameters(), _ADVERSARY_RATE, weight_decay=_ADVERSARY_DECAY, fused=True),
        )
        parameters = network.trainable()
        with seeded(spec.seed, device), torch.enable_grad():
            for epoch in range(spec.recipe["epochs"]):
                # As in the paper the rate falls, or the two would chase each other for ever.
                optimisers[0].param_groups[0]["lr"] = (
                    spec.recipe["learning_rate"] * (1 - epoch / spec.recipe["epochs"]) ** 2
                )
                loss = inputs.new_zeros(())
                for rows in torch.from_numpy(order.permutation(len(data))).to(device).split(spec.recipe["batch_size"]):
                    if len(rows) == 1 < spec.recipe["batch_size"]:  # batch norm cannot train on one row left over
                        continue
                    logits = network(inputs[rows])
                    loss = binary_cross_entropy_with_logits(logits, labels[rows])
                    own = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
                    cross_entropy(adversary(logits, labels[rows]), groups[rows]).backward()
                    for parameter, gradient in zip(parameters, own, strict=True):
                        if parameter.grad is not None:
                            parameter.grad = debiased_gradient(gradient, parameter.grad, self.weight)
                    for optimiser in optimisers:
                        optimiser.step()
                        optimiser.zero_grad()
                if math.isnan(loss.item()):
                    break
        return network.eval()

    def cost(self, table: Table) -> float:
        return 15.0


def debiased_gradient(own: Tensor, adversarys: Tensor, weight: float) -> Tensor:
    """Return the network's gradient less its projection on the adversary's, and less `weight` times the latter."""
    unit = adversarys / adversarys.norm().clamp(min=1e-20)
    return own - (own * unit).sum() * unit - weight * adversarys
