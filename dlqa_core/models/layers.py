"""Define the activations and initialisations that a recipe can name."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.identity import random_stream


class Activation(NamedTuple):
    """An activation has a forward and a backward function, both of which work in place."""

    in_place: Callable[[Tensor], Tensor]
    # From the gradient at the output, and the output, to the gradient at the input, which takes the first's place.
    backward: Callable[[Tensor, Tensor], Tensor]


def _overwriting(backward: Any, *constants: float) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda above, output: backward.grad_input(above, output, *constants, grad_input=above)


ACTIVATIONS = {
    "relu": Activation(torch.relu_, _overwriting(torch.ops.aten.threshold_backward, 0)),
    "sigmoid": Activation(torch.sigmoid_, _overwriting(torch.ops.aten.sigmoid_backward)),
    "tanh": Activation(torch.tanh_, _overwriting(torch.ops.aten.tanh_backward)),
}

INITIALISATIONS: dict[str, Callable[[np.random.Generator, tuple[int, int]], NDArray[np.float64]]] = {
    "he": lambda random, fans: random.normal(0, math.sqrt(2 / fans[0]), fans),
    "xavier": lambda random, fans: random.uniform(-1, 1, fans) * math.sqrt(6 / sum(fans)),
    "random": lambda random, fans: random.normal(0, 0.05, fans),
}


def initial_weights(sizes: Sequence[int], initialisation: str, seed: str) -> list[Tensor]:
    """Return one (inputs, outputs) matrix per layer, the same on every device. Biases start at zero."""
    random = random_stream("weights", seed)
    return [torch.from_numpy(INITIALISATIONS[initialisation](random, fans)).float() for fans in pairwise(sizes)]
