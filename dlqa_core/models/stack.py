"""Train many small networks of one shape at once.

A small network's step is nearly all overhead. A stack pays that once: each layer is one batched product, the backward
pass is written out, and one optimiser call updates every parameter in one flat buffer.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from dlqa_core.base.identity import random_stream
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.layers import ACTIVATIONS, initial_weights

# Rows are gathered and scaled this many at a time per member, which is cheaper than batch by batch.
_ROWS_PER_GATHER = 1024

# From coded rows to what the first layer gets.
Features = Callable[[Tensor], Tensor]


def train_stack(
    features: Features, sizes: Sequence[int], specs: Sequence[TrainingSpec], device: torch.device
) -> list[list[tuple[Tensor, Tensor]]]:
    """Train a network for each spec, and return each member's (weight, bias) per layer.

    They are laid out as `nn.Linear` has them. `sizes` has the input's width too. Members may differ in data, seed,
    initialisation, learning rate and L2 weight.
    """
    stack = _Stack(sizes, specs, device)
    optimiser = _Optimiser(stack, specs)
    for epoch in _epochs(specs, features, device):
        for batch in epoch:
            stack.backpropagate(*batch)
            optimiser.step()
        if stack.all_diverged():
            break
    return [stack.member(index) for index in range(len(specs))]


def _epochs(
    specs: Sequence[TrainingSpec], features: Features, device: torch.device
) -> Iterator[Iterator[tuple[Tensor, ...]]]:
    """Yield each epoch's batches of features, labels and any weights of rows, all shaped (members, rows, ...)."""
    rows, batch_size = len(specs[0].data), specs[0].recipe["batch_size"]
    inputs = torch.from_numpy(np.concatenate([spec.data.inputs for spec in specs])).to(device)
    per_row = [np.concatenate([spec.data.labels for spec in specs])]
    if any(spec.data.weights is not None for spec in specs):
        per_row.append(
            np.concatenate([np.ones(rows) if each.data.weights is None else each.data.weights for each in specs])
        )
    answers = [torch.from_numpy(each).float().to(device) for each in per_row]
    streams = [random_stream("order", spec.seed) for spec in specs]

    def batches(order: Tensor) -> Iterator[tuple[Tensor, ...]]:
        for block in order.split(batch_size * math.ceil(_ROWS_PER_GATHER / batch_size), dim=1):
            parts = [features(inputs.index_select(0, block.flatten())), *(each[block] for each in answers)]
            yield from zip(*(each.view(*block.shape, -1).split(batch_size, dim=1) for each in parts), strict=True)

    for _ in range(specs[0].recipe["epochs"]):
        order = np.stack([stream.permutation(rows) + member * rows for member, stream in enumerate(streams)])
        yield batches(torch.from_numpy(order).to(device))


class _Stack:
    """A stack holds the parameters of all its members in one flat buffer, and their gradients in another."""

    def __init__(self, sizes: Sequence[int], specs: Sequence[TrainingSpec], device: torch.device) -> None:
        self._activation = ACTIVATIONS[specs[0].recipe["activation"]]
        self._is_regression = specs[0].data.labels.dtype.kind == "f"
        self._shapes = [(len(specs), height, fan_out) for fan_in, fan_out in pairwise(sizes) for height in (fan_in, 1)]
        self.parameters = torch.zeros(sum(map(math.prod, self._shapes)), device=device)
        self.gradients = torch.zeros_like(self.parameters)
        self._layers = self._by_layer(self.parameters)
        self._layer_gradients = self._by_layer(self.gradients)
        for member, spec in enumerate(specs):
            first = initial_weights(sizes, spec.recipe["initialisation"], spec.seed)
            for (weights, _), values in zip(self._layers, first, strict=True):
                weights[member] = values

    def _by_layer(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        pieces = flat.split([math.prod(shape) for shape in self._shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def per_parameter(self, per_member: Sequence[float]) -> Tensor:
        """Expand one value per member to the layout of the flat buffer."""
        values = torch.tensor(per_member, device=self.parameters.device).view(-1, 1, 1)
        return torch.cat([values.expand(shape).flatten() for shape in self._shapes])

    def backpropagate(self, inputs: Tensor, labels: Tensor, row_weights: Tensor | None = None) -> None:
        """Fill `gradients` for each member's mean binary cross-entropy, or half squared error, on its own batch."""
        values = [inputs]
        for weights, biases in self._layers[:-1]:
            values.append(self._activation.in_place(torch.bmm(values[-1], weights).add_(biases)))
        weights, biases = self._layers[-1]
        outputs = torch.baddbmm(biases, values[-1], weights)
        error = (outputs if self._is_regression else outputs.sigmoid_()).sub_(labels).div_(inputs.shape[1])
        if row_weights is not None:
            error.mul_(row_weights)
        for depth in reversed(range(len(self._layers))):
            weight_gradients, bias_gradients = self._layer_gradients[depth]
            torch.bmm(values[depth].mT, error, out=weight_gradients)
            torch.sum(error, dim=1, keepdim=True, out=bias_gradients)
            if depth:
                error = self._activation.backward(torch.bmm(error, self._layers[depth][0].mT), values[depth])

    def all_diverged(self) -> bool:
        output_weights, _ = self._layers[-1]
        return bool(output_weights.isnan().flatten(1).any(dim=1).all())

    def member(self, index: int) -> list[tuple[Tensor, Tensor]]:
        return [
            (weights[index].T.clone(memory_format=torch.contiguous_format), biases[index, 0].clone())
            for weights, biases in self._layers
        ]


class _Optimiser:
    """The optimiser acts as `torch.optim.Adam` or `SGD` with weight decay, at each member's own rates."""

    def __init__(self, stack: _Stack, specs: Sequence[TrainingSpec]) -> None:
        self._parameters, self._gradients = stack.parameters, stack.gradients
        rates = [(spec.recipe["learning_rate"], spec.recipe["l2"]) for spec in specs]
        self._learning_rate, self._l2 = rates[0]
        self._own_rates = None
        if len(set(rates)) > 1:
            self._own_rates = [stack.per_parameter(column) for column in zip(*rates, strict=True)]
        self._uses_adam = specs[0].recipe["optimiser"] == "adam"
        if self._uses_adam:
            self._means, self._squares = (torch.zeros_like(stack.parameters), torch.zeros_like(stack.parameters))
            self._steps = stack.parameters.new_zeros(())

    def step(self) -> None:
        if self._own_rates is None:
            self._descend(self._parameters, self._learning_rate, self._l2)
            return
        # The fused kernel takes one rate, so it finds the step at rate 1, which is then scaled.
        learning_rates, l2s = self._own_rates
        self._gradients.addcmul_(self._parameters, l2s)
        unit_step = torch.zeros_like(self._parameters)
        self._descend(unit_step, 1.0, 0.0)
        self._parameters.addcmul_(unit_step, learning_rates)

    def _descend(self, target: Tensor, learning_rate: float, l2: float) -> None:
        if not self._uses_adam:
            target.add_(self._gradients.add_(target, alpha=l2), alpha=-learning_rate)
            return
        state = [target], [self._gradients], [self._means], [self._squares]
        adam(*state, [], [self._steps], fused=True, lr=learning_rate, weight_decay=l2, **_ADAM_DEFAULTS)


_ADAM_DEFAULTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
