"""Generators move in codes, and the user's model takes real values. A decoding network stands between them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.data.table import Table
from dlqa_core.models.base import Network
from dlqa_core.models.user.table_model import UserModel

# Making a DataFrame costs as much as thousands of its rows, but a wide one must still fit in memory.
_ROWS_PER_PASS, _MOST_VALUES_PER_PASS = 10_000, 4_000_000


class DecodingNetwork(Network):
    """A decoding network takes coded rows, and gives the user's model the real values that the codes stand for."""

    values: Tensor
    slopes: Tensor

    def __init__(
        self, own: UserModel, table: Table, decode: Callable[[NDArray[Any]], pd.DataFrame], sources: Sequence[int]
    ) -> None:
        """`decode` makes the model's frame from codes. `sources` has the coded column of each of its columns."""
        super().__init__()
        self.runner, self._own, self._decode, self._sources = own.runner, own, decode, list(sources)
        self.highest, self.is_regression = table.highest.tolist(), bool(table.regression)
        self.fewest_rows_per_pass = min(_ROWS_PER_PASS, _MOST_VALUES_PER_PASS // len(sources))
        self.is_differentiable = own.runner is not None and own.preprocess is None
        if self.is_differentiable:
            every_code = np.minimum(np.arange(table.highest.max() + 1)[:, None], table.highest)
            values = decode(every_code).to_numpy(float, na_value=np.nan)
            self.register_buffer("values", torch.tensor(values), persistent=False)
            self.register_buffer("slopes", torch.tensor(np.nan_to_num(np.gradient(values, axis=0))), persistent=False)

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        # An illegal input is never a finding, but it must not be an error here either.
        codes = torch.minimum(inputs.detach().nan_to_num().round().clamp(min=0), inputs.new_tensor(self.highest)).long()
        if not len(inputs):
            scores, layers = self.trace(inputs.new_zeros(1, inputs.shape[1]))
            return scores[:0], [layer[:0] for layer in layers]
        if self.runner is not None and self.is_differentiable:
            # The second term is zero, and carries the gradient from real units back to codes.
            codes, zeros = codes[:, self._sources], (inputs - inputs.detach())[:, self._sources]
            real = self.values.gather(0, codes) + zeros * self.slopes.gather(0, codes)
            scores, layers = self._own.trace(self.runner.as_input(real), len(inputs))
        else:
            scores, layers = self._own.trace_frame(self._decode(codes.cpu().numpy()))
        return scores.to(inputs.device), [layer.float() for layer in layers]
