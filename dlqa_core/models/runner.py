"""Run any `nn.Module` and find its neurons, however it was written."""

import contextlib
import copy
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import call_model
from dlqa_core.models.base import Layer
from dlqa_core.models.output_parts import Part, output_part, output_parts
from dlqa_core.models.shortcuts import pooling_first

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "celu", "selu", "gelu", "silu", "mish", "glu"}
_ACTIVATIONS |= {"tanh", "hardtanh", "sigmoid", "hardsigmoid", "hardswish", "softplus", "softsign", "log_sigmoid"}
# These may be the model's last step, from logits to probabilities.
_SQUASHES = {"sigmoid", "special_expit", "log_sigmoid", "softmax", "log_softmax"}
_KINDS = dict.fromkeys(("batch_norm", "layer_norm", "group_norm", "instance_norm"), "normalisation")
_KINDS |= dict.fromkeys(("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"), "pooling")
_KINDS |= {"conv2d": "convolution", "linear": "dense", "add": "merge", "iadd": "merge", "cat": "merge"}

_NO_TENSOR = "The module must return a tensor, or a tuple or dict that holds one with a row for each input."

# From one activation's output to what is wanted of it. It must not return a view, which could be overwritten.
Keep = Callable[[Tensor], Tensor]


class _ActivationCall(NamedTuple):
    """An activation call records one use of an activation or squashing function during a forward pass."""

    name: str
    # Both are recorded only for a squashing function.
    input: Tensor | None
    output: Tensor | None
    kept: Tensor | None
    layer: Layer


class _ActivationRecorder(TorchFunctionMode):
    """The recorder notes every activation that is computed while it is active.

    It sees calls rather than modules, so functional, shared and unused activations need no special case.
    """

    def __init__(self, keep: Keep, rows: int) -> None:
        super().__init__()
        self._keep, self._rows = keep, rows
        self.calls: list[_ActivationCall] = []
        self._kind, self._weights, self._products = "other", None, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0].strip("_")
        # Copies, since an in-place step may overwrite either.
        before = args[0].clone() if name in _SQUASHES and args else None
        result = func(*args, **(kwargs or {}))
        if name in _ACTIVATIONS or name in _SQUASHES:
            is_hidden = name in _ACTIVATIONS and result.shape[:1] == (self._rows,)
            layer = Layer(result.numel() // self._rows, self._products, self._kind, self._weights)
            after = None if before is None else result.clone()
            self.calls.append(_ActivationCall(name, before, after, self._keep(result) if is_hidden else None, layer))
            self._kind, self._products = "activation", 0
        elif name in _KINDS:
            self._kind = _KINDS[name]
            if name in ("conv2d", "linear") and len(args) > 1:
                self._weights = args[1]
                self._products += result.numel() // self._rows * args[1].shape[1:].numel()
        return result


def _ends_by_squashing(outputs: Tensor, calls: list[_ActivationCall]) -> bool:
    """Return whether the outputs are the result of a final sigmoid or softmax, or the logarithm of that."""
    last = calls[-1].output if calls else None
    if last is None or not outputs.is_floating_point() or last.numel() != outputs.numel():
        return False
    squashed = last.reshape(outputs.shape).to(outputs)
    return any(torch.allclose(outputs, each, atol=1e-6, equal_nan=True) for each in (squashed, squashed.log()))


def _flat(activations: Tensor) -> Tensor:
    return activations.reshape(len(activations), -1).clone()


class Runner(nn.Module):
    """A runner calls a module, and records its hidden activations.

    It works on a copy, so the user's module keeps its mode, weights, buffers and hooks whatever happens.
    """

    blank: Tensor

    def __init__(self, module: nn.Module, device: torch.device | None = None) -> None:
        """Copy the module to `device`, or leave the copy where the module is."""
        super().__init__()
        # It shows where a module without parameters has been moved to.
        self.register_buffer("blank", torch.empty(0), persistent=False)
        # `deepcopy` refuses computed tensors, such as those that weight normalisation leaves behind.
        attributes = (value for part in module.modules() for value in vars(part).values())
        computed = {id(each): each.detach() for each in attributes if isinstance(each, Tensor) and not each.is_leaf}
        with torch.no_grad():  # TorchScript would copy its parameters as computed tensors
            self.module = copy.deepcopy(module, computed)
        self.gives_logits = False
        # Of several outputs, the one to read. With None it is the first, or the one that is called `logits`.
        self.part: Part = None
        bounds: tuple[int, int] = getattr(module, "batch_bounds", (1, sys.maxsize))
        self.fewest_rows, self.most_rows = bounds
        frozen = [not each.requires_grad for each in self.module.parameters()]
        # A module that is frozen as a whole was only made ready for inference.
        self.is_frozen = [False] * len(frozen) if all(frozen) else frozen
        self.to(device).eval()

    def train(self, mode: bool = True) -> Self:
        with contextlib.suppress(NotImplementedError):  # an exported program has no modes
            self.module.train(mode)
        return self

    def as_input(self, values: Any) -> Tensor:
        """Return the values as a tensor on the module's device and in its precision.

        A tensor of whole numbers, from the user's own function, keeps its type.
        """
        like = next((each for each in self.module.parameters() if each.is_floating_point()), self.blank)
        if isinstance(values, Tensor) and not values.is_floating_point():
            return values.to(like.device)
        return (
            values.to(like)
            if isinstance(values, Tensor)
            else torch.tensor(values, dtype=like.dtype, device=like.device)
        )

    def avoid_lone_rows(self) -> None:
        """Double a lone row from now on, as a module that calls `squeeze` between its layers would fail on it."""
        self.fewest_rows = max(self.fewest_rows, 2)

    def detect_logits(self, probe: Tensor) -> None:
        """Find out whether the module ends by squashing logits and, if so, read those logits from now on.

        Probabilities round to 0 and 1, and lose their gradient.
        """
        with torch.no_grad():
            outputs, calls = self._record(self._batches(probe)[0], _flat)
        self.gives_logits = _ends_by_squashing(outputs, calls)

    def output_parts(self, probe: Tensor) -> dict[Part, Tensor]:
        """Return every tensor that the module gives for a few rows, so that one can be chosen as its `part`."""
        with torch.no_grad():
            parts = [output_parts(call_model(self.module, each.clone()), len(each)) for each in self._batches(probe)]
        if None in parts[0] and not isinstance(parts[0][None], Tensor):
            raise InputError(_NO_TENSOR)
        return {key: torch.cat([torch.atleast_1d(each[key]) for each in parts])[: len(probe)] for key in parts[0]}

    def outputs(self, inputs: Tensor) -> Tensor:
        """Return the module's outputs alone, without the cost of recording where that can be avoided."""
        if self.gives_logits or not self._fits(inputs):
            return self(inputs, torch.Tensor.detach)[0]
        return self._call(pooling_first(self.module), inputs)

    def forward(self, inputs: Tensor, keep: Keep = _flat) -> tuple[Tensor, list[Tensor]]:
        """Return the outputs, and what is kept of each hidden activation: by default all, shaped (rows, neurons)."""
        if self._fits(inputs):
            outputs, hidden = self._hidden(inputs, keep)
            # The user's function may compute on a device of its own.
            kept = [call.kept.to(inputs.device) for call in hidden if call.kept is not None]
            return outputs.to(inputs.device), kept
        parts, layers = zip(*(self(batch, keep) for batch in self._batches(inputs)), strict=True)
        return torch.cat(parts)[: len(inputs)], [torch.cat(each)[: len(inputs)] for each in zip(*layers, strict=True)]

    def layers(self, probe: Tensor) -> list[Layer]:
        return [call.layer for call in self._hidden(self._batches(probe)[0], _flat)[1] if call.kept is not None]

    def _fits(self, inputs: Tensor) -> bool:
        return self.fewest_rows <= len(inputs) <= self.most_rows

    def _batches(self, inputs: Tensor) -> list[Tensor]:
        """Cut the inputs into batches that the module takes. The last is padded with copies of a row."""
        *whole, last = inputs.split(min(self.most_rows, len(inputs)))
        padding = last[:1].expand(max(0, self.fewest_rows - len(last)), *last.shape[1:])
        return [*whole, torch.cat([last, padding]) if len(padding) else last]

    def _hidden(self, inputs: Tensor, keep: Keep) -> tuple[Tensor, list[_ActivationCall]]:
        """Return the outputs and the recorded calls, leaving out a last call that belongs to the output layer."""
        outputs, calls = self._record(inputs, keep)
        # Some modules squash only in evaluation mode.
        if self.gives_logits and (not self.module.training or _ends_by_squashing(outputs, calls)):
            outputs = calls.pop().input  # type: ignore[assignment]
        elif calls and calls[-1].output is not None and calls[-1].output.numel() <= outputs.numel():
            calls.pop()  # an output, though something else was done to it afterwards
        return outputs, calls

    def _record(self, inputs: Tensor, keep: Keep) -> tuple[Tensor, list[_ActivationCall]]:
        with _ActivationRecorder(keep, len(inputs)) as recorder:
            return self._call(self.module, inputs), recorder.calls

    def _call(self, module: Callable[[Tensor], Any], inputs: Tensor) -> Tensor:
        outputs = output_part(call_model(module, inputs.clone()), self.part)  # the module may work in place
        if isinstance(outputs, dict):
            outputs = outputs.get("logits")
        elif isinstance(outputs, tuple | list) and outputs:
            outputs = outputs[0]
        if not isinstance(outputs, Tensor):
            raise InputError(_NO_TENSOR)
        # A final `squeeze` takes the batch dimension from a lone row.
        return outputs.unsqueeze(0) if len(inputs) == 1 and outputs.shape[:1] != (1,) else torch.atleast_1d(outputs)
