"""A fuzzed test can be made again from its stored record."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Images
from dlqa_core.generators.mutators.base import Mutation, Mutator
from dlqa_core.models.fitting import as_bytes


def replay(images: Images, seed_row: int, mutators: Sequence[str], parameters: Sequence[float]) -> NDArray[np.uint8]:
    """Make a fuzzed test again from its record and the study's dataset, as bytes shaped (channels, height, width)."""
    if not 0 <= seed_row < len(images.test) or len(mutators) != len(parameters):
        raise InputError(f"A record has one of the {len(images.test):,} test rows, and a number for each mutator.")
    image = as_bytes(torch.tensor(images.test.inputs[seed_row : seed_row + 1]))
    for name, parameter in zip(mutators, parameters, strict=True):
        if not isinstance(mutator := Mutation.named(name)(), Mutator):
            raise InputError(f"{name!r} is not one mutator.")
        if not mutator.span[0] - 1e-6 <= parameter <= mutator.span[1] + 1e-6:
            raise InputError(f"{name} takes a number from {mutator.span[0]} to {mutator.span[1]}, not {parameter}.")
        image = mutator.apply(image, torch.tensor([parameter], dtype=torch.float32))
    return image[0].numpy()
