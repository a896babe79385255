"""Wrap a model of images that the user wrote, which is a module or a function of a tensor."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming, call_model
from dlqa_core.data.images import Images
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.image_network import ImageNetwork
from dlqa_core.models.user.interpreting import interpret
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.outputs import ClassOutputReader, RegressionOutputReader

_PROBE_VALUES = 1 << 18
_PROBE_ROWS = (4, 64)


class _Function(nn.Module):
    """A `_Function` wraps a plain function as a module, whose results are tensors on the device of its inputs.

    The function cannot be moved, so it gets its inputs on the first device on which it works.
    """

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self._call = lambda inputs: function(inputs)  # which a copy of this module shares
        self._device_for: dict[torch.device, torch.device] = {}

    def forward(self, inputs: Tensor) -> Any:
        if inputs.device in self._device_for:
            outputs = self._call(inputs.to(self._device_for[inputs.device]))
        else:
            outputs = self._first_call(inputs)
        outputs = tree_map_only(np.ndarray, lambda each: torch.from_numpy(each.copy()), outputs)
        return tree_map_only(Tensor, lambda each: each.to(inputs.device), outputs)

    def _first_call(self, inputs: Tensor) -> Any:
        try:
            outputs, device = self._call(inputs.clone()), inputs.device
        except (RuntimeError, TypeError) as error:
            device = torch.device("cuda" if inputs.is_cpu else "cpu")
            if not (torch.cuda.is_available() and re.search("cuda|device", str(error), re.IGNORECASE)):
                raise
            outputs = self._call(inputs.to(device))
        self._device_for[inputs.device] = device
        return outputs


class UserImageNetwork(ImageNetwork):
    """A user's image network feeds their model, and reads its outputs as logits or estimates.

    Pixels are scaled to the data's `bounds`, and then go through `preprocess`.
    """

    def __init__(
        self,
        model: Any,
        images: Images,
        *,
        preprocess: Callable[[Tensor], Tensor] | None = None,
        outputs: str | None = None,
        is_trained: bool = True,
        device: torch.device | None = None,
    ) -> None:
        if isinstance(model, type) or not callable(model):
            kind = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
            raise InputError(f"The model must be a trained nn.Module, or a function of a tensor of images, not {kind}.")
        with blaming("Copying the model"):
            super().__init__(model if isinstance(model, nn.Module) else _Function(model), device)
        self._preprocess = _Function(preprocess) if preprocess else None
        self._bounds, self.layout = images.bounds, torch.contiguous_format
        rows = int(np.clip(_PROBE_VALUES // images.test.inputs[0].size, *_PROBE_ROWS))
        probe = as_floats(torch.tensor(images.test.inputs[:rows])).to(self.device)
        self.is_regression = bool(images.regression)
        with torch.no_grad():
            self.reader: ClassOutputReader | RegressionOutputReader
            if self.is_regression:
                self.reader = RegressionOutputReader(len(images.label.words), images.regression if is_trained else None)
            else:
                self.reader = self._class_reader(images, probe, outputs or None, is_trained)
            first = without_positions(self.runner.outputs(self._given(probe)))
            self.reader(first, len(probe))
            self._rounding = _rounding_of(first)
            self._require_deterministic(probe)
            self._try_channels_last(probe)
        self.is_differentiable = self._has_gradients(probe)

    def _class_reader(self, images: Images, probe: Tensor, form: str | None, is_trained: bool) -> ClassOutputReader:
        """Choose how to read a classifier whose outputs are in the order of the images' classes."""
        self.runner.detect_logits(self._given(probe))
        first = without_positions(self.runner.outputs(self._given(probe)))
        # An untrained network's logits are small, and could pass for probabilities.
        if self.runner.gives_logits or (form is None and not is_trained):
            form = "logits"
        return interpret({None: first}, _labels(images, first), form).reader

    @property
    def device(self) -> torch.device:
        return self.runner.as_input([0.0]).device

    def _prepared(self, inputs: Tensor) -> Tensor:
        low, high = self._bounds
        inputs = inputs if (low, high) == (0, 1) else inputs * (high - low) + low
        if self._preprocess:
            inputs = call_model(self._preprocess, inputs.clone())
            if not isinstance(inputs, Tensor):
                raise InputError(f"The preprocessing must return a tensor, not a {type(inputs).__name__}.")
        return self.runner.as_input(inputs)

    def _logits(self, outputs: Tensor) -> Tensor:
        return self.reader(without_positions(outputs), len(outputs)).to(outputs.device)

    def _require_deterministic(self, probe: Tensor) -> None:
        """Raise `InputError` if an image's output changes between calls, or with the other images in its batch."""
        together = self(probe)
        for rows in (slice(None), slice(len(probe) // 2, None)):
            if not _alike(self(probe[rows]), together[rows], self._rounding):
                raise InputError(
                    "The model's output for an image changes from call to call, or with the other images in the call. "
                    "Switch off its randomness; a function must put the module that it calls in evaluation mode."
                )

    def _try_channels_last(self, probe: Tensor) -> None:
        """Switch to the faster channels-last layout if the outputs stay the same.

        A module that flattens with `view` cannot have that layout.
        """
        if isinstance(self.runner.module, _Function):
            return
        usual, self.layout = self(probe), torch.channels_last
        try:
            if _alike(self.placed(probe.device)(probe), usual, self._rounding):
                return
        except Exception:  # whatever the cause, the usual layout works
            pass
        self.layout = torch.contiguous_format
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)

    def _has_gradients(self, probe: Tensor) -> bool:
        leaf = probe[:2].clone().requires_grad_()
        try:
            with torch.enable_grad():
                torch.autograd.grad(self(leaf).sum(), leaf)
        except RuntimeError:  # it cuts its graph, as by going through NumPy
            return False
        return True

    def forward(self, inputs: Tensor) -> Tensor:
        # The weights of a module inside a function cannot be frozen.
        with torch.set_grad_enabled(torch.is_grad_enabled() and (self.training or inputs.requires_grad)):
            return super().forward(inputs)

    def trace_with_norms(
        self, inputs: Tensor, wanted: Collection[int]
    ) -> tuple[Tensor, list[Tensor], dict[int, Tensor]]:
        with torch.set_grad_enabled(torch.is_grad_enabled() and inputs.requires_grad):
            return super().trace_with_norms(inputs, wanted)


def without_positions(outputs: Tensor) -> Tensor:
    """Flatten outputs shaped (rows, classes, 1, 1), as a network gives them that ends by pooling."""
    return outputs.flatten(1) if outputs.ndim > 2 and outputs.shape[2:].numel() == 1 else outputs


def _rounding_of(outputs: Tensor) -> float:
    """Return by what share of their size the outputs may differ between batches, going by the digits that they have."""
    for kind in (torch.bfloat16, torch.float16):
        if outputs.is_floating_point() and (outputs.to(kind) == outputs).all():
            return 4 * torch.finfo(kind).eps
    return 1e-3


def _alike(first: Tensor, second: Tensor, share: float) -> bool:
    rounding = share * max(1.0, float(second.nan_to_num().abs().max()))
    return torch.allclose(first, second, rtol=0, atol=rounding, equal_nan=True)


def _labels(images: Images, outputs: Tensor) -> Labels:
    """Number the model's classes, and check that they match the data's.

    Data whose labels are numbers may lack some of the model's classes.
    """
    words, count = images.label.words, max(2, outputs.shape[1]) if outputs.ndim == 2 else None
    if not outputs.is_floating_point():
        return Labels(tuple(map(str, range(len(words)))), (1,))
    if count and count > len(words) and words == tuple(map(str, range(len(words)))):
        words = tuple(map(str, range(count)))
    if outputs.ndim <= 2 and (count or 2) != len(words):
        raise InputError(
            f"The model has {count or 2} classes, but the images have {len(words)}: {', '.join(words[:20])}. "
            "Labels that are numbers must count from 0, and every class needs its folder."
        )
    return Labels(tuple(map(str, range(len(words)))), (1,))
