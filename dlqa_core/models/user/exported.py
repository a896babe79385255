"""Load programs that were saved by `torch.export`."""

import io
import sys
from typing import Any, Self

import torch
from torch import Tensor, nn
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
        return _FixedBatchExported(program.module(), rows)
    module, bounds = _Exported(program.module()), program.range_constraints[rows.node.expr]
    module.batch_bounds = max(2, int(bounds.lower)), int(min(bounds.upper, sys.maxsize))
    return module


class _Exported(nn.Module):
    """An exported program has no training mode, so this wrapper ignores any request to change it."""

    def __init__(self, program: nn.Module) -> None:
        super().__init__()
        self.exported_program, self.training = program, False
        # The fewest and the most rows in one call, which a `Runner` keeps to.
        self.batch_bounds = 1, sys.maxsize

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, inputs: Tensor) -> Any:
        return self.exported_program(inputs)


class _FixedBatchExported(_Exported):
    """A program exported without `dynamic_shapes` is run in padded batches of its fixed size.

    Its activations are not visible.
    """

    def __init__(self, program: nn.Module, rows: int) -> None:
        super().__init__(program)
        self._rows = rows

    def forward(self, inputs: Tensor) -> Any:
        padding = inputs[:1].expand(-len(inputs) % self._rows, *inputs.shape[1:])
        batches = torch.cat([inputs, padding]).unflatten(0, (-1, self._rows))
        with torch._C.DisableTorchFunction():
            outputs = torch.vmap(self.exported_program)(batches)
        return tree_map_only(Tensor, lambda each: each.reshape(len(batches) * self._rows, -1)[: len(inputs)], outputs)
