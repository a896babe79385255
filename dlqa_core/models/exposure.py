"""Outlier exposure fine-tunes a network to be uncertain on outliers (Hendrycks et al. 2019)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.models.base import Network, per_class
from dlqa_core.models.fitting import as_floats, seeded

FAMILIAR_PER_STEP, OUTLIERS_PER_STEP = 128, 256
_OUTLIER_WEIGHT = 0.5


def distance_from_uniform(scores: Tensor) -> Tensor:
    """Return each row's cross-entropy against the uniform distribution."""
    return scores.logsumexp(dim=1) - scores.mean(dim=1)


def expose(
    network: Network,
    inputs: Tensor,
    labels: Tensor,
    outliers: Callable[[int], Tensor],
    epochs: int,
    learning_rate: float,
) -> Network:
    """Fine-tune the network in place by outlier exposure. `outliers(count)` supplies each step's outliers."""
    parameters, rng = [each.requires_grad_() for each in network.trainable()], TorchRng(inputs.device, "exposure")
    optimiser = torch.optim.SGD(parameters, learning_rate, momentum=0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimiser, epochs * math.ceil(len(labels) / FAMILIAR_PER_STEP)
    )
    network.train()
    with seeded("exposure", inputs.device), torch.enable_grad():
        for rows in (rows for _ in range(epochs) for rows in rng.permutation(len(labels)).split(FAMILIAR_PER_STEP)):
            # In one pass, so that batch normalisation cannot tell the two apart by their batch.
            scores = per_class(network(torch.cat([as_floats(inputs[rows]), outliers(OUTLIERS_PER_STEP)])))
            loss = torch.nn.functional.cross_entropy(scores[: len(rows)], labels[rows])
            (loss + _OUTLIER_WEIGHT * distance_from_uniform(scores[len(rows) :]).mean()).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return network.eval()
