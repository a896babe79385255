"""Load programs that were saved by `torch.export`."""

import io
import sys
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_map_only

from dlqa_core.base.errors import InputError


def load_exported(content: bytes) -> nn.Module:
    """Load a program saved by `torch.export.save`, as a module that takes any number of rows."""
    program = torch.export.load(io.BytesIO(content))
    inputs = program.graph_signature.user_inputs
    if len(inputs) != 1:
        raise InputError(f"The exported program takes {len(inputs)} inputs. It must take one tensor of rows.")
    example = next(node.meta["val"] for node in program.graph.nodes if node.name == inputs[0])
    rows = example.shape[0]
    if isinstance(rows, int):
        return _FixedBatchExported(program.module(), content, example.device, rows)
    module, bounds = _Exported(program.module(), content, example.device), program.range_constraints[rows.node.expr]
    module.batch_bounds = max(2, int(bounds.lower)), int(min(bounds.upper, sys.maxsize))
    return module


class _Exported(nn.Module):
    """An exported program has no training mode, so this wrapper ignores any request to change it."""

    def __init__(self, program: nn.Module, content: bytes, device: torch.device) -> None:
        super().__init__()
        self._content, self._device = content, device
        self.exported_program, self.training = program, False
        # The fewest and the most rows in one call, which a `Runner` keeps to.
        self.batch_bounds = 1, sys.maxsize

    def train(self, mode: bool = True) -> Self:
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Move the devices that are written into the program's graph too, as `to` moves only its weights."""
        super()._apply(fn, recurse)
        if (device := fn(torch.empty(0, device=self._device)).device) != self._device:
            moved = move_to_device_pass(torch.export.load(io.BytesIO(self._content)), device).module()
            for name, parameter in self.exported_program.named_parameters(remove_duplicate=False):
                moved.get_parameter(name).requires_grad_(parameter.requires_grad)
            moved.load_state_dict(self.exported_program.state_dict(keep_vars=True), assign=True)
            self.exported_program, self._device = moved, device
        return self

    def forward(self, inputs: Tensor) -> Any:
        return self.exported_program(inputs)


class _FixedBatchExported(_Exported):
    """A program exported without `dynamic_shapes` is run in padded batches of its fixed size.

    Its activations are not visible.
    """

    def __init__(self, program: nn.Module, content: bytes, device: torch.device, rows: int) -> None:
        super().__init__(program, content, device)
        self._rows = rows

    def forward(self, inputs: Tensor) -> Any:
        padding = inputs[:1].expand(-len(inputs) % self._rows, *inputs.shape[1:])
        batches = torch.cat([inputs, padding]).unflatten(0, (-1, self._rows))
        with torch._C.DisableTorchFunction():
            outputs = torch.vmap(self.exported_program)(batches)
        return tree_map_only(Tensor, lambda each: each.reshape(len(batches) * self._rows, -1)[: len(inputs)], outputs)
