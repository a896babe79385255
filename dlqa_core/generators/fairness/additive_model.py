"""An additive model imitates the model under test from the checks that a run has made anyway, at no cost in queries."""

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.identity import random_stream
from dlqa_core.data.table import Table

# Each column has a slope, and its commonest codes an effect of their own, within this many features in all.
_MOST_FEATURES = 300
_RIDGE = 1.0


class AdditiveModel:
    """An additive model is a ridge regression for each run, of several `targets` on the ordinary columns."""

    def __init__(self, table: Table, runs: int, targets: int, device: torch.device) -> None:
        columns = [at for at, top in enumerate(table.highest) if top and at not in table.sensitive]
        if len(columns) > _MOST_FEATURES:
            # Solving for more would take longer than the checks do, so the others are never moved.
            columns = sorted(random_stream("columns").choice(columns, _MOST_FEATURES, replace=False).tolist())
        rows, most = table.train.inputs, _MOST_FEATURES // len(columns) - 1
        own = [
            (at, code)
            for at in columns
            if table.highest[at] > 1
            for code in np.argsort(-np.bincount(rows[:, at]), kind="stable")[: max(0, most)]
        ]
        self._columns = torch.tensor(columns, device=device)
        self._own = torch.tensor(own, dtype=torch.long, device=device).reshape(-1, 2)
        self._mean, deviation = (torch.tensor(each(axis=0)[columns], device=device) for each in (rows.mean, rows.std))
        self._deviation, self._width, self._codes = (
            deviation.clamp(min=0.3),
            len(table.columns),
            int(table.highest.max()) + 1,
        )
        size = len(columns) + len(own) + 1
        # The last feature is the intercept, which is hardly penalised.
        penalty = torch.tensor([_RIDGE] * (size - 1) + [1e-6], dtype=torch.float64, device=device)
        self._gram = penalty.diag().repeat(runs, 1, 1)
        self._moments = self._gram.new_zeros(runs, size, targets)
        self._weights = torch.zeros_like(self._moments)

    def features(self, inputs: Tensor) -> Tensor:
        slopes = (inputs[..., self._columns] - self._mean) / self._deviation
        return torch.cat(
            [slopes, inputs[..., self._own[:, 0]] == self._own[:, 1], torch.ones_like(slopes[..., :1])], dim=-1
        )

    def add(self, inputs: Tensor, targets: Tensor, is_checked: Tensor) -> None:
        """Learn from the targets of those inputs, shaped (runs, lanes, columns), that were checked."""
        features = self.features(inputs)
        weighted = (features * is_checked[..., None]).mT
        self._gram += weighted @ features
        self._moments += weighted @ targets.double()
        self._weights = torch.cholesky_solve(self._moments, torch.linalg.cholesky_ex(self._gram).L)

    def predict(self, features: Tensor) -> Tensor:
        """Return each run's targets, shaped (runs, rows, targets)."""
        return features @ self._weights

    def effects(self, values: Tensor) -> Tensor:
        """Return what each of the codes, shaped (runs, ..., columns), adds to the first target in its column."""
        weights, count = self._weights[..., 0], len(self._columns)
        own = weights.new_zeros(len(weights), self._codes, self._width)
        own[:, self._own[:, 1], self._own[:, 0]] = weights[:, count:-1]
        slopes = weights.new_zeros(len(weights), 1, self._width)
        slopes[:, 0, self._columns] = weights[:, :count] / self._deviation
        flat = values.flatten(1, -2)
        return (own.gather(1, flat.long()) + flat * slopes).view_as(values)
