"""Draw random numbers on the model's device, for one run."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dlqa_core.base.identity import torch_seed


class TorchRng:
    """A `TorchRng` is a stream of random tensors on one device, seeded by any JSON-like values."""

    def __init__(self, device: torch.device, *seed: object) -> None:
        self._source = {"generator": torch.Generator(device).manual_seed(torch_seed(*seed)), "device": device}

    def uniform(self, shape: Sequence[int], low: float = 0, high: float = 1) -> Tensor:
        return torch.rand(tuple(shape), **self._source).mul_(high - low).add_(low)  # type: ignore[call-overload]

    def normal(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(tuple(shape), **self._source)  # type: ignore[call-overload]

    def whole(self, shape: Sequence[int], low: int, high: int) -> Tensor:
        """Return whole numbers from `low` to `high`, both included."""
        return torch.randint(low, high + 1, tuple(shape), **self._source)  # type: ignore[call-overload]

    def signs(self, shape: Sequence[int]) -> Tensor:
        return self.whole(shape, 0, 1) * 2.0 - 1

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, **self._source)  # type: ignore[call-overload]
