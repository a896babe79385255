"""Train one network of any kind with `torch.optim`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from dlqa_core.base.identity import random_stream, torch_seed
from dlqa_core.models.base import Network, TrainingSpec
from dlqa_core.models.space import Recipe
from dlqa_core.models.trades import Trades

# Without it, SGD gets a convolutional network nowhere in a few epochs.
_MOMENTUM_FOR_IMAGES = 0.9


def as_floats(inputs: Tensor) -> Tensor:
    """Turn bytes into pixels from 0 to 1, and leave any other tensor as it is."""
    return inputs / 255 if inputs.dtype == torch.uint8 else inputs


def as_bytes(images: Tensor) -> Tensor:
    """Turn pixels from 0 to 1 into bytes, and leave bytes as they are."""
    return images if images.dtype == torch.uint8 else (255 * images).round_().clamp_(0, 255).byte()


@contextmanager
def seeded(seed: str, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's global generator within the block. Modules draw their first weights and dropout from it."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(torch_seed(seed))
        yield


def fit_new(
    build: Callable[[TrainingSpec], Network], spec: TrainingSpec, device: torch.device, trades: Trades | None = None
) -> Network:
    """Build a network whose first weights come from the spec's seed, and train it."""
    with seeded(f"weights {spec.seed}", device):
        network = build(spec)
    return fit(network, spec, device, trades)


def fit(network: Network, spec: TrainingSpec, device: torch.device, trades: Trades | None = None) -> Network:
    """Train the network in place, stopping early if its loss becomes NaN, and return it in evaluation mode."""
    recipe, order = spec.recipe, random_stream("order", spec.seed)
    inputs, labels = (
        torch.from_numpy(np.require(each, requirements="W")).to(device) for each in (spec.data.inputs, spec.data.labels)
    )
    inputs = inputs.float() if inputs.dtype == torch.int16 else inputs
    network = network.placed(device).train()
    optimiser = _optimiser(network, recipe, _MOMENTUM_FOR_IMAGES if inputs.ndim > 2 else 0)
    with seeded(spec.seed, device), torch.enable_grad():
        for _ in range(recipe["epochs"]):
            loss = inputs.new_zeros(())
            for rows in torch.from_numpy(order.permutation(len(labels))).to(device).split(recipe["batch_size"]):
                if len(rows) > 1 or recipe["batch_size"] == 1:  # batch norm cannot train on one row left over
                    batch = as_floats(inputs[rows])
                    logits = network(batch)
                    loss = _loss(logits, labels[rows]) + (trades.penalty(network, batch, logits) if trades else 0)
                    loss.backward()
                    optimiser.step()
                    optimiser.zero_grad()
            if math.isnan(loss.item()):
                break
    return network.eval()


def _optimiser(network: Network, recipe: Recipe, momentum: float) -> torch.optim.Optimizer:
    parameters = [each.requires_grad_() for each in network.trainable()]
    rates = {"lr": recipe["learning_rate"], "weight_decay": recipe["l2"]}
    if recipe["optimiser"] == "sgd":
        return torch.optim.SGD(parameters, momentum=momentum, **rates)
    return torch.optim.Adam(parameters, fused=True, **rates)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.is_floating_point():
        return 0.5 * (logits - labels).square().mean()
    if logits.ndim == 1:
        return binary_cross_entropy_with_logits(logits, labels.float())
    return cross_entropy(logits, labels.long())
