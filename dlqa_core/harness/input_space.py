"""Define the legal inputs of a table, and the moves between them."""

import math

import torch
from torch import Tensor

from dlqa_core.base.identity import random_stream
from dlqa_core.data.table import Table


def pick(uniform: Tensor, count: Tensor | int) -> Tensor:
    """Turn numbers in [0, 1) into whole numbers below `count`."""
    return (uniform.double() * count).long()


class InputSpace:
    """An input space holds every input that a table's columns allow. Inputs are float tensors of whole codes.

    Twins are inputs that differ only in their sensitive columns, whose values make up a group. `highest` has each
    column's largest code, and `movable` lists the columns that may change.
    """

    def __init__(self, table: Table, device: torch.device) -> None:
        self.highest = torch.tensor(table.highest, dtype=torch.float32, device=device)
        self.sensitive = torch.tensor(table.sensitive, dtype=torch.long, device=device)
        self.groups = table.group_count
        # 1 for a column that tells two findings apart, 0 for a sensitive one.
        self._kept = torch.ones_like(self.highest).index_fill_(0, self.sensitive, 0)
        self.frozen = torch.tensor(table.frozen, dtype=torch.long, device=device)
        # The columns that a generator may take from anywhere, which are all but the frozen ones.
        self.is_free = torch.ones_like(self.highest).index_fill_(0, self.frozen, 0) > 0
        self.is_movable = (self._kept * self.highest).index_fill_(0, self.frozen, 0) > 0
        self.movable = self.is_movable.nonzero().squeeze(1)
        self._group_codes = self.highest.new_zeros(self.groups, len(self.highest))
        self._group_codes[:, self.sensitive] = torch.tensor(table.group_codes).to(self.highest)
        sizes = [int(table.highest[column]) + 1 for column in table.sensitive]
        self._group_strides = self.sensitive.new_tensor([math.prod(sizes[at + 1 :]) for at in range(len(sizes))])
        multipliers = random_stream("keys").integers(-(2**63), 2**63, len(self.highest)) | 1
        self._multipliers = torch.from_numpy(multipliers).to(device) * self._kept.long()

    def at(self, uniform: Tensor) -> Tensor:
        """Return the inputs at these points of the unit cube."""
        return pick(uniform, self.highest + 1).float()

    def clip(self, inputs: Tensor) -> Tensor:
        """Bring each code within its column's range."""
        return torch.minimum(inputs.clamp(min=0), self.highest)

    def is_legal(self, inputs: Tensor) -> Tensor:
        return (self.clip(inputs.round()) - inputs).abs().amax(dim=-1) == 0

    def twins(self, inputs: Tensor) -> Tensor:
        """Return one copy of each input per group, shaped (..., groups, columns)."""
        return (inputs * self._kept).unsqueeze(-2) + self._group_codes

    def twin(self, inputs: Tensor, group: Tensor) -> Tensor:
        """Return each input moved to the given group."""
        return inputs * self._kept + self._group_codes[group]

    def group_of(self, inputs: Tensor) -> Tensor:
        return (inputs.index_select(-1, self.sensitive).long() * self._group_strides).sum(dim=-1)

    def contrasting_groups(self, idis: Tensor, logits: Tensor) -> Tensor:
        """Return each IDI's own group, and that of the twin whose logit is furthest on the other side.

        The result is shaped (rows, 2).
        """
        own = self.group_of(idis).unsqueeze(1)
        lowest, highest = logits.argmin(dim=1, keepdim=True), logits.argmax(dim=1, keepdim=True)
        return torch.cat([own, torch.where(logits.gather(1, own) > 0, lowest, highest)], dim=1)

    def keys(self, inputs: Tensor) -> Tensor:
        """Return a 64-bit hash that twins share. Among a million inputs, a clash has a chance of about 1e-7."""
        return (inputs.long() * self._multipliers).sum(dim=-1)

    def step(self, inputs: Tensor, column: Tensor, down: Tensor) -> Tensor:
        """Move one column of each input by one, and clip. `column` and `down` lack the last dimension."""
        inputs = inputs.expand(*column.shape, -1)
        column = column.unsqueeze(-1)
        moved = inputs.gather(-1, column) + (1 - 2 * down.unsqueeze(-1).float())
        return inputs.scatter(-1, column, torch.minimum(moved.clamp_(min=0), self.highest[column]))

    def nudge(self, inputs: Tensor, uniform: Tensor) -> Tensor:
        """Move one random column by one, turning back at a bound. `uniform` is shaped (..., 2)."""
        column = self.movable[pick(uniform[..., 0], len(self.movable))]
        value = self.value_of(inputs, column)
        down = ((uniform[..., 1] < 0.5) | (value == self.highest[column])) & (value > 0)
        return self.step(inputs, column, down)

    @staticmethod
    def value_of(inputs: Tensor, column: Tensor) -> Tensor:
        return inputs.expand(*column.shape, -1).gather(-1, column.unsqueeze(-1)).squeeze(-1)
