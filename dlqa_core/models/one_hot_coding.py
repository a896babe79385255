"""Turn codes into one-hot categories and standardised numbers inside a model, as generators move in codes."""

import numpy as np
import torch
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Table

MOST_FEATURES = 10_000


def feature_count(table: Table) -> int:
    return len(_indicators(table)) + len(table.columns) - len(table.categories)


def require_few_features(table: Table) -> None:
    if (count := feature_count(table)) > MOST_FEATURES:
        widest = table.columns[int(table.highest.argmax())].name
        raise InputError(f"One-hot coding makes {count:,} features; the limit is {MOST_FEATURES:,}. Drop {widest}.")


def _indicators(table: Table) -> list[tuple[int, int]]:
    """Return the column and the code of each one-hot feature. A number has one too, if it can be missing."""
    return [
        (at, code)
        for at, column in enumerate(table.columns)
        for code, value in enumerate(column.values)
        if at in table.categories or value is None
    ]


class OneHotCoding(nn.Module):
    """One-hot coding gives each number its code's typical value, standardised on the training rows, and 0 if missing.

    A feature's gradient is its mean change over a step to the next code and from the one before. That is the move
    which a generator makes.
    """

    highest: Tensor
    number_columns: Tensor
    # Shaped (codes, numbers).
    numbers: Tensor
    indicators: Tensor

    def __init__(self, table: Table) -> None:
        super().__init__()
        columns = [at for at in range(len(table.columns)) if at not in table.categories]
        numbers = np.zeros((max((table.highest[at] + 1 for at in columns), default=1), len(columns)))
        for feature, at in enumerate(columns):
            values = np.array(table.columns[at].values, dtype=float)
            values[np.isinf(values)] = np.nan
            known = values[table.train.inputs[:, at]]
            if len(known := known[~np.isnan(known)]):
                numbers[: len(values), feature] = np.nan_to_num((values - known.mean()) / (known.std() or 1))
        self.register_buffer("highest", torch.tensor(table.highest))
        self.register_buffer("number_columns", torch.tensor(columns, dtype=torch.long))
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.float32))
        self.register_buffer("indicators", torch.tensor(_indicators(table), dtype=torch.long).reshape(-1, 2))
        self.width = len(columns) + len(self.indicators)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map codes shaped (rows, columns) to features. An illegal code counts as the nearest legal one."""
        exact = inputs.detach().nan_to_num().round() if inputs.is_floating_point() else inputs
        codes = exact.long().clamp(min=0).minimum(self.highest)
        features = self._features(codes)
        if not inputs.requires_grad:
            return features
        above, below = (codes + 1).minimum(self.highest), (codes - 1).clamp(min=0)
        # This is zero, and carries the gradient.
        steps = (inputs - inputs.detach()) / (above - below).clamp(min=1)
        sources = torch.cat([self.number_columns, self.indicators[:, 0]])
        return features + steps[:, sources] * (self._features(above) - self._features(below))

    def _features(self, codes: Tensor) -> Tensor:
        numbers = self.numbers.gather(0, codes[:, self.number_columns])
        return torch.cat([numbers, codes[:, self.indicators[:, 0]] == self.indicators[:, 1]], dim=1)
