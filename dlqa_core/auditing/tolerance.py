"""A model that returns a number discriminates where that number moves between twins by more than a tolerance."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.data.table import Table
from dlqa_core.models.base import Network

# Many models compute in single precision, so a smaller share of an output may be the rounding of another batch.
_ROUNDING = 1e-6
# As a share of the tolerance, so that a large output cannot hide a real change.
_MOST_ROUNDING = 1e-3


def excess(first: NDArray[Any], second: NDArray[Any], tolerance: float) -> NDArray[np.float64]:
    """Return by how much two outputs lie further apart than the tolerance. They are within it unless that is over 0."""
    rounding = np.minimum(_ROUNDING * np.maximum(np.abs(first), np.abs(second)), _MOST_ROUNDING * (tolerance or 1))
    return np.abs(first - second) - tolerance - rounding


class SpreadNetwork(Network):
    """This network lets the generators, which look for twins with logits of both signs, search a model of numbers.

    A row's logit is the `excess` of its output over that of its lowest twin. That twin's is never positive, so the
    signs differ just where the twins spread further than the tolerance.
    """

    is_differentiable = False
    fewest_rows_per_pass = 2000

    def __init__(self, numbers: Callable[[NDArray[Any]], NDArray[Any]], table: Table, tolerance: float) -> None:
        super().__init__()
        self._numbers, self._table, self._tolerance, self.highest = numbers, table, tolerance, table.highest.tolist()

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        table, sensitive = self._table, list(self._table.sensitive)
        codes = inputs.nan_to_num().round().numpy().clip(0, table.highest).astype(np.int16)
        if not len(codes):
            return inputs.new_zeros(0), []
        groups = table.groups_of(codes)
        # Twins come together, and the model is asked about each set of them once.
        codes[:, sensitive] = 0
        distinct, index = np.unique(codes, axis=0, return_inverse=True)
        outputs = np.empty((len(distinct), table.group_count))
        for chosen in np.array_split(np.arange(len(distinct)), 1 + outputs.size * codes.shape[1] // 8_000_000):
            twins = distinct[chosen, None].repeat(table.group_count, axis=1)
            twins[:, :, sensitive] = table.group_codes
            outputs[chosen] = self._numbers(twins.reshape(-1, codes.shape[1])).reshape(len(chosen), -1)
        return torch.from_numpy(excess(outputs[index, groups], outputs.min(axis=1)[index], self._tolerance)).float(), []
