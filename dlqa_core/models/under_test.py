"""The model under test. Every method reaches a network through this wrapper."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dlqa_core.models.base import Network

# Rows per pass are chosen so that a pass's activations stay in a CPU's cache, or fill a GPU.
_VALUES_PER_PASS = {"cpu": 1 << 18, "cuda": 1 << 26}


class Trace(NamedTuple):
    """Logits shaped (rows,), and each hidden layer's activations shaped (rows, neurons)."""

    logits: Tensor
    layers: list[Tensor]


def lead(logits: Tensor) -> Tensor:
    """Among several classes, how far the best is ahead of the second."""
    return -logits.topk(2).values.diff().squeeze(-1)


class ModelUnderTest:
    """Owns the device, evaluation mode, batching and the count of queries. Inputs are (rows, columns).

    Of two classes, the predicted one is `logit > 0`. A query is one input sent through the network, for any purpose.
    """

    def __init__(self, network: Network, columns: int, device: torch.device) -> None:
        self._network = network.to(device).eval().requires_grad_(False)
        self.device = device
        self.queries = 0
        logits, layers = self._network.trace(torch.zeros(2, columns, device=device))
        self.class_count = 2 if logits.ndim == 1 else logits.shape[1]
        self.offers = frozenset({"gradients", "activations"} if layers else {"gradients"})
        self.widths = [layer.shape[1] for layer in layers]
        values = _VALUES_PER_PASS.get(device.type, _VALUES_PER_PASS["cuda"])
        self.planned_batch_size = max(network.fewest_rows_per_pass, values // (columns + sum(self.widths)))
        self.batch_size = self.planned_batch_size

    def as_inputs(self, codes: ArrayLike) -> Tensor:
        return torch.tensor(codes, dtype=torch.float32, device=self.device)

    def logits(self, inputs: Tensor) -> Tensor:
        # Filled in place: small results left between large passes would keep freed memory from being reused.
        logits = inputs.new_empty(len(inputs), *[self.class_count] * (self.class_count > 2))
        for batch, part in zip(self._batches(inputs), logits.split(self.batch_size), strict=True):
            part.copy_(self._network(batch))
        return logits

    def traces(self, inputs: Tensor, *, together: int = 1) -> Iterator[Trace]:
        """One trace per pass, so that all activations are never held at once.

        Each `together` consecutive rows stay in one pass.
        """
        for batch in self._batches(inputs, together):
            yield Trace(*self._network.trace(batch))

    def gradients(self, inputs: Tensor) -> Tensor:
        """The gradient, with respect to each row, of its logit or of its predicted class's lead."""
        if self._network.is_differentiable:
            queries = self.queries
            try:
                return self._backpropagated(inputs)
            except RuntimeError as error:
                # A module that was only ever meant for inference may cut its graph, or overwrite part of it.
                if not self._network.highest or not re.search("does not require grad|inplace operation", str(error)):
                    raise
            self._network.is_differentiable, self.queries = False, queries
        return self._differences(inputs)

    def _backpropagated(self, inputs: Tensor) -> Tensor:
        gradients: list[Tensor] = []
        with torch.enable_grad():
            for batch in self._batches(inputs):
                leaf = batch.detach().requires_grad_()
                logits = self._network(leaf)
                total = (logits if self.class_count == 2 else lead(logits)).sum()
                gradients += torch.autograd.grad(total, leaf, materialize_grads=True)
        return torch.cat(gradients)

    def _differences(self, inputs: Tensor) -> Tensor:
        """Over one code in each column (as in MAFT), downwards from the largest."""
        highest = inputs.new_tensor(self._network.highest)
        slopes = []
        for batch in inputs.split(max(1, self.batch_size // len(highest))):
            steps = torch.where(batch < highest, 1.0, -1.0) * (highest > 0)
            around = torch.cat([batch.unsqueeze(1), batch.unsqueeze(1) + steps.diag_embed()], dim=1)
            logits = self.logits(around.flatten(0, 1)).unflatten(0, around.shape[:2])
            if self.class_count > 2:
                best_two = logits[:, :1].topk(2).indices.expand(-1, around.shape[1], -1)
                logits = -logits.gather(2, best_two).diff().squeeze(2)
            slopes.append((logits[:, 1:] - logits[:, :1]) * steps)
        return torch.cat(slopes)

    def _batches(self, inputs: Tensor, together: int = 1) -> tuple[Tensor, ...]:
        self.queries += len(inputs)
        return inputs.split(max(1, self.batch_size // together) * together)
