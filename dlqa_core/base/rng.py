"""Draw random numbers on the model's device, for one run."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dlqa_core.base.devices import is_pinned_for
from dlqa_core.base.identity import torch_seed


class TorchRng:
    """A `TorchRng` is a stream of random tensors on one device, seeded by any JSON-like values.

    They are drawn on the CPU, since a GPU's generator gives other numbers for the same seed.
    """

    def __init__(self, device: torch.device, *seed: object) -> None:
        self._generator, self._device = torch.Generator().manual_seed(torch_seed(*seed)), device

    def uniform(self, shape: Sequence[int], low: float = 0, high: float = 1) -> Tensor:
        return self._drawn(torch.rand, tuple(shape)).mul_(high - low).add_(low)

    def normal(self, shape: Sequence[int]) -> Tensor:
        return self._drawn(torch.randn, tuple(shape))

    def whole(self, shape: Sequence[int], low: int, high: int) -> Tensor:
        """Return whole numbers from `low` to `high`, both included."""
        return self._drawn(torch.randint, low, high + 1, tuple(shape))

    def signs(self, shape: Sequence[int]) -> Tensor:
        return self.whole(shape, 0, 1) * 2.0 - 1

    def permutation(self, count: int) -> Tensor:
        return self._drawn(torch.randperm, count)

    def _drawn(self, draw: Callable[..., Tensor], *arguments: object) -> Tensor:
        is_pinned = is_pinned_for(self._device)
        numbers = draw(*arguments, generator=self._generator, pin_memory=is_pinned)
        return numbers.to(self._device, non_blocking=is_pinned)
