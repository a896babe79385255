"""Switch on a network's dropout, and nothing else, without touching its mode."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dlqa_core.base.errors import Undefined
from dlqa_core.models.base import Network

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
_VALUES_PER_PASS = 1 << 21


class _DropoutMode(TorchFunctionMode):
    """While this mode is active, every call to dropout drops values or not as `drops` says.

    At the first dropout the batch becomes that many `copies` of itself, so the layers before it run once.
    """

    def __init__(self, copies: int, *, drops: bool = True) -> None:
        super().__init__()
        self._copies, self._drops = copies, drops
        self.first_size = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0].strip("_"), kwargs or {}
        rate = kwargs.get("p", args[1] if len(args) > 1 else 0) if name in _DROPOUTS else 0
        if not rate:
            return func(*args, **kwargs)
        values = args[0]
        if not self.first_size:
            self.first_size, values = values.numel(), torch.cat([values] * self._copies)
        return getattr(torch.nn.functional, name)(values, rate, self._drops)


class DropoutSampler:
    """A dropout sampler runs a network `passes` times with its dropout on (Monte Carlo dropout)."""

    def __init__(self, network: Network, probe: Tensor, passes: int) -> None:
        self._network, self._passes = network, passes
        with _DropoutMode(1, drops=False) as plain:
            usual = network(probe)
        if not plain.first_size:
            raise Undefined("skipped: the model has no dropout that dlqa can switch on")
        try:
            with _DropoutMode(2, drops=False):
                self._can_copy_late = torch.allclose(network(probe), torch.cat([usual, usual]), atol=1e-4)
        except Exception:  # as when a connection skips past the dropout
            self._can_copy_late = False
        copied = plain.first_size if self._can_copy_late else max(plain.first_size, 8 * probe.numel())
        self.most_rows = max(1, _VALUES_PER_PASS * len(probe) // (passes * copied))

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return logits shaped (passes, rows, ...)."""
        with _DropoutMode(self._passes if self._can_copy_late else 1):
            logits = self._network(inputs if self._can_copy_late else torch.cat([inputs] * self._passes))
        return logits.unflatten(0, (self._passes, len(inputs)))
