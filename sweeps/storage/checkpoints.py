"""Read how far the checkpoints in a result folder have come."""

import json
from pathlib import Path
from typing import NamedTuple

import safetensors


class Reached(NamedTuple):
    """A training has reached this `epoch` out of `epochs`, after that many `seconds`."""

    epoch: int
    epochs: int
    seconds: float


def reached(checkpoint: Path) -> Reached | None:
    """Return how far a checkpoint has come, or None if it is missing or cannot be read."""
    try:
        with safetensors.safe_open(checkpoint, "numpy") as file:
            notes = json.loads(file.metadata()["training"])
        return Reached(notes["epoch"], notes["epochs"], notes["seconds"])
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError):
        return None
