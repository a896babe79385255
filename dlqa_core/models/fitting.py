"""Train one network of any kind with `torch.optim`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from dlqa_core.base.devices import using_float32
from dlqa_core.base.identity import random_stream, torch_seed
from dlqa_core.base.rng import TorchRng
from dlqa_core.models.augmentation import augmented
from dlqa_core.models.base import Network, TrainingSpec
from dlqa_core.models.early_stopping import hold_out, restore_state
from dlqa_core.models.loop_state import LoopState
from dlqa_core.models.schedules import rate_share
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
    with using_float32():  # a user's factory may have turned TF32 on
        return fit(network, spec, device, trades)


def fit(network: Network, spec: TrainingSpec, device: torch.device, trades: Trades | None = None) -> Network:
    """Train the network in place, and return it in evaluation mode.

    Training ends early if its loss becomes NaN, or if the recipe's `patience` runs out. With `patience`, the network is
    left as it was after its best epoch.
    """
    epochs, patience = spec.recipe["epochs"], spec.recipe.get("patience", 0)
    loop = _Loop(network.placed(device).train(), spec, device, trades)
    state = loop.state
    checkpoints = spec.checkpoints if spec.checkpoints and spec.checkpoints.claim() else None
    with seeded(spec.seed, device), torch.enable_grad():
        done = state.restore(checkpoints.resumed) if checkpoints and checkpoints.resumed else 0
        for epoch in range(done + 1, epochs + 1):
            if math.isnan(loop.train_epoch(epoch)):
                break
            if patience:
                state.best.consider(network, epoch, loop.held_out_loss())
                if epoch - state.best.number >= patience:
                    break
            if checkpoints and epoch < epochs:
                checkpoints.offer(epoch, epochs, state.captured)
    if state.best.state:
        restore_state(network, state.best.state)
        network.best_epoch = state.best.number
    return network.eval()


class _Loop:
    """The loop holds a training's rows on the device, and runs one epoch at a time."""

    def __init__(self, network: Network, spec: TrainingSpec, device: torch.device, trades: Trades | None) -> None:
        self._network, self._spec, self._device, self._trades = network, spec, device, trades
        inputs, self._labels = (
            torch.from_numpy(np.require(each, requirements="W")).to(device)
            for each in (spec.data.inputs, spec.data.labels)
        )
        self._inputs = inputs.float() if inputs.dtype == torch.int16 else inputs
        self._weights = None if spec.data.weights is None else torch.tensor(spec.data.weights, device=device)
        every = np.arange(len(spec.data))
        self._rows, self._held_out = (
            hold_out(spec.data, spec.seed) if spec.recipe.get("patience") else (every, every[:0])
        )
        optimiser = optimiser_for(network, spec.recipe, _MOMENTUM_FOR_IMAGES if inputs.ndim > 2 else 0)
        self.state = LoopState(network, optimiser, random_stream("order", spec.seed), device)

    def train_epoch(self, epoch: int) -> float:
        """Train on each row once, and return the last batch's loss. Epochs count from 1."""
        recipe, optimiser = self._spec.recipe, self.state.optimiser
        augmentation, schedule = recipe.get("augmentation", "none"), recipe.get("schedule", "constant")
        rng = TorchRng(self._device, "augmentation", self._spec.seed, epoch)
        batches = self._batches(self._rows[self.state.order.permutation(len(self._rows))])
        loss = self._inputs.new_zeros(())
        for step, rows in enumerate(batches, start=(epoch - 1) * len(batches)):
            if len(rows) > 1 or recipe["batch_size"] == 1:  # batch norm cannot train on one row left over
                share = rate_share(schedule, step, recipe["epochs"] * len(batches))
                optimiser.param_groups[0]["lr"] = share * recipe["learning_rate"]
                loss = self._training_loss(as_floats(augmented(self._inputs[rows], augmentation, rng)), rows)
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
        return loss.item()

    def held_out_loss(self) -> float:
        """Return the mean loss on the held-out rows, in evaluation mode and without augmentation."""
        self._network.eval()
        with torch.no_grad():
            sums = [
                len(rows) * _loss(self._network(as_floats(self._inputs[rows])), self._labels[rows])
                for rows in self._batches(self._held_out)
            ]
        self._network.train()
        return torch.stack(sums).sum().item() / len(self._held_out)

    def _training_loss(self, batch: Tensor, rows: Tensor) -> Tensor:
        logits = self._network(batch)
        penalty = self._trades.penalty(self._network, batch, logits) if self._trades else 0
        if self._weights is not None:
            return binary_cross_entropy_with_logits(logits, self._labels[rows].float(), self._weights[rows])
        return _loss(logits, self._labels[rows]) + penalty

    def _batches(self, rows: NDArray[np.int64]) -> tuple[Tensor, ...]:
        return torch.from_numpy(rows).to(self._device).split(self._spec.recipe["batch_size"])


def optimiser_for(network: Network, recipe: Recipe, momentum: float = 0) -> torch.optim.Optimizer:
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
