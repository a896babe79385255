"""Likelihood-based surprise adequacy (LSA) measures how rare an input's trace is among those of the training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined, require
from dlqa_core.metrics.coverage.surprise import Scorer, Surprise, in_blocks

# Directions with less variance than this, relative to the largest, would make the kernel singular.
_SMALLEST_RELATIVE_VARIANCE = 1e-6
# Without principal components, a least variance per unit and a ridge keep the kernel regular.
_SMALLEST_UNIT_VARIANCE, _RIDGE = 1e-5, 1e-6
# Lower exponents add nothing to a float64 sum, and their exponentials are slow to compute.
_LOWEST_EXPONENT = -50.0


@dataclass(frozen=True, kw_only=True)
class LikelihoodSurprise(Surprise):
    """LSA covers buckets of minus the log density of a trace, among the training traces of its predicted class.

    A trace is the output of the last hidden layer. The density is a Gaussian kernel estimate with Scott's bandwidth.
    Unlike the original, it works on principal components, because collinear neurons make the full covariance singular.
    """

    name = "lsa"

    # How many leading principal components it uses.
    components: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.components >= 1, "components", "at least 1", self.components)

    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        return kernel_densities(references, self.components)


def kernel_densities(references: Sequence[Tensor], components: int | None) -> list[Scorer | None]:
    """Return a scorer of LSA for each class, or None for a class whose traces do not vary.

    The density is on the class's leading principal `components` or, with None, on all units that vary in the training
    rows.
    """
    varying = None if components else torch.cat(list(references)).var(dim=0) >= _SMALLEST_UNIT_VARIANCE

    def density(traces: Tensor) -> Scorer | None:
        if not (traces != traces[:1]).any() or (varying is not None and not varying.any()):
            return None
        variances, directions = _principal(traces, components) if components else _ridged(traces, varying)
        return _KernelDensity(traces, variances, directions)

    scorers = [density(traces) for traces in references]
    if not any(scorers):
        raise Undefined("no predicted class has training traces that vary")
    return scorers


def _principal(traces: Tensor, components: int) -> tuple[Tensor, Tensor]:
    """Return the variances and directions of at most that many leading principal components."""
    variances, directions = torch.linalg.eigh(torch.atleast_2d(traces.T.cov()))
    dimensions = min(components, int((variances > _SMALLEST_RELATIVE_VARIANCE * variances[-1]).sum()))
    return variances[-dimensions:], directions[:, -dimensions:]


def _ridged(traces: Tensor, varying: Any) -> tuple[Tensor, Tensor]:
    """Return the variances, with a ridge added, and the principal directions of the `varying` units."""
    variances, within = torch.linalg.eigh(torch.atleast_2d(traces[:, varying].T.cov()))
    directions = traces.new_zeros(traces.shape[1], len(variances))
    directions[varying] = within
    return variances.clamp(min=0) + _RIDGE, directions


class _KernelDensity:
    """A Gaussian kernel estimate with Scott's bandwidth gives each trace minus its log density.

    It works along `directions` that have those `variances`.
    """

    def __init__(self, references: Tensor, variances: Tensor, directions: Tensor) -> None:
        count, dimensions = len(references), len(variances)
        self._mean = references.mean(dim=0)
        kernel_deviations = variances.sqrt() * count ** (-1 / (dimensions + 4))
        self._whitening = directions / kernel_deviations
        self._centres = (references - self._mean) @ self._whitening
        self._offsets = -0.5 * self._centres.square().sum(dim=1)
        self._log_volume = math.log(count) + dimensions / 2 * math.log(2 * math.pi) + kernel_deviations.log().sum()

    def __call__(self, traces: Tensor) -> Tensor:
        points = (traces - self._mean) @ self._whitening
        log_sums = torch.cat([self._log_sum(block) for block in in_blocks(points, len(self._centres))])
        return self._log_volume + 0.5 * points.square().sum(dim=1) - log_sums

    def _log_sum(self, points: Tensor) -> Tensor:
        exponents = torch.addmm(self._offsets, points, self._centres.T)
        largest = exponents.amax(dim=1, keepdim=True)
        return exponents.sub_(largest).clamp_(min=_LOWEST_EXPONENT).exp_().sum(dim=1).log_() + largest.squeeze(1)
