"""Running the user's `nn.Module`, and finding its neurons, however it was written."""

import contextlib
import copy
import io
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dlqa_core.errors import InputError

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "celu", "selu", "gelu", "silu", "mish", "glu"}
_ACTIVATIONS |= {"tanh", "hardtanh", "sigmoid", "hardsigmoid", "hardswish", "softplus", "softsign", "log_sigmoid"}
# These may be the model's last step, from logits to probabilities.
_SQUASHES = {"sigmoid", "special_expit", "log_sigmoid", "softmax", "log_softmax"}


class _Call(NamedTuple):
    name: str
    input: Tensor | None
    output: Tensor


class _Recorder(TorchFunctionMode):
    """Sees calls rather than modules, so functional, shared and unused activations need no special case."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0].strip("_")
        # Copies, since an in-place step may overwrite either.
        before = args[0].clone() if name in _SQUASHES and args else None
        result = func(*args, **(kwargs or {}))
        if name in _ACTIVATIONS or name in _SQUASHES:
            self.calls.append(_Call(name, before, result.clone()))
        return result


class Runner(nn.Module):
    """Works on a copy, so the user's module keeps its mode, weights, buffers and hooks whatever happens."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        # `deepcopy` refuses computed tensors, such as those that weight normalisation leaves behind.
        attributes = (value for part in module.modules() for value in vars(part).values())
        computed = {id(each): each.detach() for each in attributes if isinstance(each, Tensor) and not each.is_leaf}
        with torch.no_grad():  # TorchScript would copy its parameters as computed tensors
            self.module = copy.deepcopy(module, computed)
        self.gives_logits = False
        self.eval()

    def train(self, mode: bool = True) -> Self:
        with contextlib.suppress(NotImplementedError):  # an exported program has no modes
            self.module.train(mode)
        return self

    def as_input(self, values: Any) -> Tensor:
        """On the module's device and, unless they are whole numbers from the user's own function, in its precision."""
        like = next((each for each in self.module.parameters() if each.is_floating_point()), torch.empty(0))
        if isinstance(values, Tensor) and not values.is_floating_point():
            return values.to(like.device)
        return (
            values.to(like)
            if isinstance(values, Tensor)
            else torch.tensor(values, dtype=like.dtype, device=like.device)
        )

    def settle(self, probe: Tensor) -> None:
        """If the module ends by squashing logits, read those: probabilities round to 0 and 1, and lose their slope."""
        with torch.no_grad():
            outputs, calls = self._record(probe)
        squashes = calls and calls[-1].input is not None and outputs.is_floating_point()
        if squashes and calls[-1].output.numel() == outputs.numel():
            squashed = calls[-1].output.reshape(outputs.shape).to(outputs)
            self.gives_logits = any(
                torch.allclose(outputs, each, atol=1e-6, equal_nan=True) for each in (squashed, squashed.log())
            )

    def forward(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and what each hidden activation gave, shaped (rows, neurons)."""
        outputs, calls = self._record(inputs)
        if self.gives_logits:
            outputs = calls.pop().input  # type: ignore[assignment]
        elif calls and calls[-1].input is not None and calls[-1].output.numel() <= outputs.numel():
            calls.pop()  # an output, though something else was done to it afterwards
        hidden = (
            call.output for call in calls if call.name in _ACTIVATIONS and call.output.shape[:1] == inputs.shape[:1]
        )
        return outputs, [layer.reshape(len(layer), -1) if len(layer) else layer for layer in hidden]

    def _record(self, inputs: Tensor) -> tuple[Tensor, list[_Call]]:
        inputs = inputs.clone()  # the module may work in place
        with _Recorder() as recorder:
            outputs = self.module(inputs)
        outputs = outputs.get("logits") if isinstance(outputs, dict) else outputs
        outputs = outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs
        if not isinstance(outputs, Tensor):
            raise InputError("The module must return a tensor, a tuple that begins with one, or a dict with `logits`.")
        return torch.atleast_1d(outputs), recorder.calls


def load_exported(content: bytes) -> nn.Module:
    """A program saved by `torch.export.save`, able to take any number of rows."""
    program = torch.export.load(io.BytesIO(content))
    inputs = program.graph_signature.user_inputs
    if len(inputs) != 1:
        raise InputError(f"The exported program takes {len(inputs)} inputs. It must take one tensor of rows.")
    example = next(node.meta["val"] for node in program.graph.nodes if node.name == inputs[0])
    rows = example.shape[0]
    return _InFixedBatches(program.module(), rows) if isinstance(rows, int) else _AtLeastTwoRows(program.module())


class _Exported(nn.Module):
    def __init__(self, program: nn.Module) -> None:
        super().__init__()
        self.program = program

    def train(self, mode: bool = True) -> Self:
        return self


class _AtLeastTwoRows(_Exported):
    """Export assumes that a dynamic size is not 0 or 1."""

    def forward(self, inputs: Tensor) -> Any:
        return self.program(inputs) if len(inputs) != 1 else self.program(inputs.repeat_interleave(2, dim=0))[:1]


class _InFixedBatches(_Exported):
    """For a program exported without `dynamic_shapes`. Its activations are not visible."""

    def __init__(self, program: nn.Module, rows: int) -> None:
        super().__init__(program)
        self._rows = rows

    def forward(self, inputs: Tensor) -> Tensor:
        padding = inputs[:1].expand(-len(inputs) % self._rows, *inputs.shape[1:])
        batches = torch.cat([inputs, padding]).unflatten(0, (-1, self._rows))
        with torch._C.DisableTorchFunction():
            outputs = torch.vmap(self.program)(batches)
        return outputs.reshape(len(batches) * self._rows, -1)[: len(inputs)]
