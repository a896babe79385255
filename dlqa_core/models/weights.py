"""Write and read weights as the content of a file."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError

MOST_BYTES = 1 << 30


def weights_file(weights: Mapping[str, Tensor], recipe: Mapping[str, Any] | None = None) -> bytes:
    """Return the content of a safetensors file with these weights, and any recipe in its metadata."""
    # Copies, since the format refuses tensors that share memory, as tied weights do.
    tensors = {name: each.detach().cpu().contiguous().clone() for name, each in weights.items()}
    return safetensors.torch.save(tensors, metadata=None if recipe is None else {"recipe": json.dumps(recipe)})


def read_weights_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than weights may be (1 GB).")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_weights(content: bytes) -> dict[str, Tensor]:
    """Return the tensors in a safetensors file, or in a plain state dict from `torch.save`."""
    try:
        if content[8:9] == b"{":
            return safetensors.torch.load(content)
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # torch's own message advises unpickling
        raise InputError("The weights must be a safetensors file, or a plain state_dict from torch.save.") from error


def read_recipe(content: bytes) -> dict[str, Any]:
    """Return what dlqa noted beside weights that it trained. For any other file, the result is empty."""
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return dict(json.loads(header["__metadata__"]["recipe"]))
    except (ValueError, KeyError, TypeError):
        return {}
