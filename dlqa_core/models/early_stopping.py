"""Early stopping ends a training once the loss on held-out training rows has not fallen for `patience` epochs.

With 0 there is no early stopping. It holds out a tenth of each class of the model's own training images, and never
looks at the test images. It takes them after the context's changes, so they have the context's labels, and it keeps all
copies of a repeated image on one side. The model gets the weights of the epoch with the lowest held-out loss, which
`settings.parquet` records as `best_epoch`. A schedule still spans all of `epochs`. Since `one_cycle` gains most in its
last epochs, `patience` suits a constant rate better.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.identity import random_stream
from dlqa_core.data.splitting import stratified_split
from dlqa_core.data.table import Split
from dlqa_core.models.base import Network

HELD_OUT_SHARE = 0.1


@dataclass
class BestEpoch:
    """The best epoch is the one with the lowest held-out loss so far. Its `number` counts from 1."""

    number: int = 0
    loss: float = math.inf
    state: dict[str, Tensor] = field(default_factory=dict)

    def consider(self, network: Network, number: int, loss: float) -> None:
        if loss < self.loss:
            self.number, self.loss = number, loss
            self.state = {name: each.clone() for name, each in state_of(network).items()}


def state_of(network: Network) -> dict[str, Tensor]:
    """Return all that training changes in a network: its parameters, and buffers such as batch norm's statistics."""
    return {name: each.detach() for name, each in (*network.named_parameters(), *network.named_buffers())}


def restore_state(network: Network, state: dict[str, Tensor]) -> None:
    """Copy a state into the network's own tensors, which keeps their memory layout and their optimiser."""
    for name, each in state_of(network).items():
        each.copy_(state[name])


def hold_out(data: Split, seed: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the positions of the rows to train on, and of those held out, which are a tenth of each class.

    A context may repeat rows, so all copies of an input go to the same side.
    """
    _, firsts, originals = np.unique(_fingerprints(data), return_index=True, return_inverse=True)
    classes = data.labels[firsts] if data.labels.ndim == 1 else np.zeros(len(firsts), dtype=np.int64)
    chosen, _ = stratified_split(classes, HELD_OUT_SHARE, random_stream("held out", seed))
    if not len(chosen):
        raise InputError(f"`patience` holds out a tenth of each class, and {len(firsts)} different inputs leave none.")
    is_held_out = np.isin(originals, chosen)
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def _fingerprints(data: Split) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each input, without the copies that sorting whole images would make."""
    content = np.ascontiguousarray(data.inputs).reshape(len(data), -1).view(np.uint8)
    factors = random_stream("fingerprints").integers(2**64, size=content.shape[1], dtype=np.uint64)
    return np.einsum("ij,j->i", content, factors, dtype=np.uint64)
