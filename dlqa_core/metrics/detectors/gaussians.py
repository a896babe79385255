"""The Mahalanobis detector models each class as a Gaussian, all with one covariance."""

from typing import Self

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined

MOST_FEATURES = 8192
# With fewer, the fitted rows lie so much nearer than new ones that every new input looks unfamiliar.
_ROWS_PER_DIMENSION = 3
# Of a variance, relative to the feature's mean square or to the largest. Below these lies float32's rounding.
_LEAST_VARIANCE = 1e-11


class Gaussians:
    """The class Gaussians are fitted in parts, by `add` and then `finish_fit`, so the features are never all held."""

    def __init__(self, features: int, classes: int, device: torch.device) -> None:
        self._products = torch.zeros(features, features, dtype=torch.float64, device=device)
        self._sums, self._counts = self._products.new_zeros(classes, features), self._products.new_zeros(classes)

    def add(self, features: Tensor, labels: Tensor) -> None:
        features = features.double()
        self._products.addmm_(features.T, features)
        self._sums.index_add_(0, labels, features)
        self._counts += labels.bincount(minlength=len(self._counts))

    def finish_fit(self) -> Self:
        """Finish the fit by computing the whitening and the class means.

        It takes a pseudo-inverse, as dead and twin units make the covariance singular. Scale plays no part in it.
        """
        sums, counts = self._sums[self._counts > 0], self._counts[self._counts > 0].unsqueeze(1)
        covariance = ((self._products - sums.T @ (sums / counts)) / counts.sum()).nan_to_num_(0, 0, 0)
        varies = covariance.diagonal() > _LEAST_VARIANCE * self._products.diagonal() / counts.sum()
        scale = torch.where(varies, covariance.diagonal().rsqrt(), 0)
        variances, directions = torch.linalg.eigh(scale.unsqueeze(1) * covariance * scale)
        is_kept = variances > _LEAST_VARIANCE * variances[-1].clamp(min=1)
        self._whitening = scale.unsqueeze(1) * directions[:, is_kept] * variances[is_kept].rsqrt()
        self._means = (sums / counts) @ self._whitening
        return self

    def require_enough_rows(self, name: str) -> None:
        """Raise `Undefined`, in the name of that detector, if the fit rests on too few rows."""
        rows, needed = int(self._counts.sum()), _ROWS_PER_DIMENSION * self.dimensions
        if rows < needed:
            raise Undefined(f"{name} needs at least {needed:,} training rows here, and has {rows:,}")

    @property
    def dimensions(self) -> int:
        return self._whitening.shape[1]

    def distances(self, features: Tensor) -> Tensor:
        """Return each row's squared Mahalanobis distance to the nearest class."""
        points = features.double() @ self._whitening
        with torch.no_grad():
            nearest = (self._means.square().sum(dim=1) - 2 * points @ self._means.T).nan_to_num_().argmin(dim=1)
        return (points - self._means[nearest]).square().sum(dim=1)
