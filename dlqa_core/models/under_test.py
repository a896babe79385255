"""The model under test. Every method reaches a network through this wrapper."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dlqa_core.models.base import Network

# Rows per pass are chosen so that a pass's activations stay in a CPU's cache, or fill a GPU.
_VALUES_PER_PASS = {"cpu": 1 << 18, "cuda": 1 << 26}
_FEWEST_ROWS_PER_PASS = 256


class Trace(NamedTuple):
    """Logits shaped (rows,), and each hidden layer's activations shaped (rows, neurons)."""

    logits: Tensor
    layers: list[Tensor]


class ModelUnderTest:
    """Owns the device, evaluation mode, batching and the count of queries. Inputs are (rows, columns).

    The predicted class is `logit > 0`. A query is one input sent through the network, for whatever purpose.
    """

    offers = frozenset({"gradients", "activations"})

    def __init__(self, network: Network, columns: int, device: torch.device) -> None:
        self._network = network.to(device).eval().requires_grad_(False)
        self.device = device
        self.queries = 0
        _, layers = self._network.trace(torch.zeros(1, columns, device=device))
        self.widths = [layer.shape[1] for layer in layers]
        values = _VALUES_PER_PASS.get(device.type, _VALUES_PER_PASS["cuda"])
        self.planned_batch_size = max(_FEWEST_ROWS_PER_PASS, values // (columns + sum(self.widths)))
        self.batch_size = self.planned_batch_size

    def as_inputs(self, codes: ArrayLike) -> Tensor:
        return torch.tensor(codes, dtype=torch.float32, device=self.device)

    def logits(self, inputs: Tensor) -> Tensor:
        # Filled in place: small results left between large passes would keep freed memory from being reused.
        logits = inputs.new_empty(len(inputs))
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
        """The gradient of each row's logit with respect to that row."""
        gradients: list[Tensor] = []
        with torch.enable_grad():
            for batch in self._batches(inputs):
                leaf = batch.detach().requires_grad_()
                gradients += torch.autograd.grad(self._network(leaf).sum(), leaf)
        return torch.cat(gradients)

    def _batches(self, inputs: Tensor, together: int = 1) -> tuple[Tensor, ...]:
        self.queries += len(inputs)
        return inputs.split(max(1, self.batch_size // together) * together)
