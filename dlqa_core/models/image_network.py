"""Wrap any module on images as a `Network`."""

import itertools
from collections.abc import Collection
from typing import Self

import torch
from torch import Tensor, nn

from dlqa_core.models.base import Layer, Network
from dlqa_core.models.runner import Runner


def _neurons(activations: Tensor) -> Tensor:
    """Reduce activations to (rows, neurons), averaging over positions or tokens.

    This is done as soon as they are computed, so that no feature map outlives its layer.
    """
    if activations.ndim == 3:  # a transformer's (rows, tokens, units)
        return activations.mean(dim=1).float()
    if activations.ndim > 3:
        return activations.mean(dim=list(range(2, activations.ndim))).float()
    return activations.reshape(len(activations), -1).to(torch.float32, copy=True)


class ImageNetwork(Network):
    """An image network runs any module on images, and counts each channel's spatial mean as one neuron."""

    fewest_rows_per_pass = 16

    def __init__(self, module: nn.Module, device: torch.device | None = None) -> None:
        super().__init__()
        self.runner = Runner(module, device)
        # With the channels last, convolution and pooling are several times as fast on a CPU.
        self.layout = torch.channels_last

    def _prepared(self, inputs: Tensor) -> Tensor:
        return inputs

    def _logits(self, outputs: Tensor) -> Tensor:
        return outputs

    def _given(self, inputs: Tensor) -> Tensor:
        """Return the inputs as the module is given them: prepared, and in its memory layout."""
        inputs = self._prepared(inputs)
        # Not `contiguous`, which leaves the strides of a single channel open to either layout.
        return inputs.clone(memory_format=self.layout)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._logits(self.runner.outputs(self._given(inputs))) if len(inputs) else self.trace(inputs)[0]

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self.trace_with_norms(inputs, ())[:2]

    def trace_with_norms(
        self, inputs: Tensor, wanted: Collection[int]
    ) -> tuple[Tensor, list[Tensor], dict[int, Tensor]]:
        if not len(inputs):
            logits, layers, of_one = self.trace_with_norms(inputs.new_zeros(1, *inputs.shape[1:]), wanted)
            return logits[:0], [each[:0] for each in layers], {at: each[:0] for at, each in of_one.items()}
        if len(inputs) > self.runner.most_rows:
            parts = [self.trace_with_norms(batch, wanted) for batch in inputs.split(self.runner.most_rows)]
            layers = [torch.cat(each) for each in zip(*(part[1] for part in parts), strict=True)]
            joined = {at: torch.cat([part[2][at] for part in parts]) for at in parts[0][2]}
            return torch.cat([part[0] for part in parts]), layers, joined
        norms, places = {}, itertools.count()

        def keep(activations: Tensor) -> Tensor:
            neurons = _neurons(activations)
            if (at := next(places)) in wanted:
                norms[at] = (_neurons(activations.square()) * (activations[0].numel() / neurons.shape[1])).sqrt()
            return neurons

        outputs, layers = self.runner(self._given(inputs), keep)
        return self._logits(outputs), layers, {at: each[: len(inputs)].to(inputs.device) for at, each in norms.items()}

    def describe_layers(self, probe: Tensor) -> list[Layer]:
        return self.runner.layers(self._given(probe))

    def placed(self, device: torch.device) -> Self:
        return self.to(device).to(memory_format=self.layout) if self.layout == torch.channels_last else self.to(device)
