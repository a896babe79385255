import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.errors import Undefined, require
from dlqa_core.metrics.surprise import Scorer, Surprise, in_blocks

# Directions with less variance than this, relative to the largest, would make the kernel singular.
_SMALLEST_RELATIVE_VARIANCE = 1e-6
# Lower exponents add nothing to a float64 sum, and their exponentials are slow to compute.
_LOWEST_EXPONENT = -50.0


@dataclass(frozen=True, kw_only=True)
class LikelihoodSurprise(Surprise):
    """Buckets of minus the log density of the trace, among the training traces of its predicted class."""

    name = "lsa"

    components: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.components >= 1, "components", "at least 1", self.components)

    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        scorers: list[Scorer | None] = [
            _KernelDensity(traces, self.components) if (traces != traces[:1]).any() else None for traces in references
        ]
        if not any(scorers):
            raise Undefined("no predicted class has training traces that vary")
        return scorers


class _KernelDensity:
    """A Gaussian kernel estimate with Scott's bandwidth, on the leading principal components."""

    def __init__(self, references: Tensor, components: int) -> None:
        count = len(references)
        self._mean = references.mean(dim=0)
        variances, directions = torch.linalg.eigh(torch.atleast_2d(references.T.cov()))
        dimensions = min(components, int((variances > _SMALLEST_RELATIVE_VARIANCE * variances[-1]).sum()))
        kernel_deviations = variances[-dimensions:].sqrt() * count ** (-1 / (dimensions + 4))
        self._whitening = directions[:, -dimensions:] / kernel_deviations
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
