"""Get the same values from a convolutional network with less work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def pooling_first(module: nn.Module) -> Callable[[Tensor], Any]:
    """Return a function that equals the module, but pools before each ReLU where it can.

    ReLU and max-pooling commute, and after the pooling the ReLU has a quarter of the values to go through.
    """
    if type(module) is not nn.Sequential or any(
        each._forward_hooks or each._forward_pre_hooks for each in module.modules()
    ):
        return module
    steps = list(module)
    for at in range(len(steps) - 1):
        if type(steps[at]) is nn.ReLU and type(steps[at + 1]) is nn.MaxPool2d:
            steps[at], steps[at + 1] = steps[at + 1], steps[at]

    def call(values: Any) -> Any:
        for step in steps:
            values = step(values)
        return values

    return call


class FrozenConvolutions(TorchFunctionMode):
    """While this mode is active, frozen convolutions are differentiated with respect to their inputs alone.

    For gradients of the second order, PyTorch would otherwise also compute those of weights that need none.
    """

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and not kwargs:
            inputs, weight, bias, *options = args
            if inputs.ndim == 4 and not weight.requires_grad and not isinstance(options[1], str):
                return _Convolution.apply(inputs, weight, bias, options)
        return func(*args, **(kwargs or {}))


class _Convolution(torch.autograd.Function):
    """This convolution passes a gradient to its input, and none to its weights."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, options: list[Any]) -> Tensor:
        context.arguments = inputs.detach(), weight, options
        return torch.conv2d(inputs, weight, bias, *options)

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        return _Transposed.apply(above, *context.arguments), None, None, None


class _Transposed(torch.autograd.Function):
    """The backward pass of `_Convolution` is a function of its own, so that it can be differentiated in turn."""

    @staticmethod
    def forward(context: Any, above: Tensor, inputs: Tensor, weight: Tensor, options: list[Any]) -> Tensor:
        context.weight, context.options = weight, options
        *pairs, groups = options
        pairs = [[each] * 2 if isinstance(each, int) else each for each in pairs]
        only_inputs = (True, False, False)
        return torch.ops.aten.convolution_backward(
            above, inputs, weight, None, *pairs, False, [0], groups, only_inputs
        )[0]

    @staticmethod
    def backward(context: Any, below: Tensor) -> tuple[Tensor | None, ...]:
        return torch.conv2d(below, context.weight, None, *context.options), None, None, None
