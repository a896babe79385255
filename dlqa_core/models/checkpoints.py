"""A checkpoint is the whole state of a training between two epochs, as the content of a safetensors file."""

import json
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

# Making checkpoints may take at most this share of a training's time.
_LARGEST_OVERHEAD = 0.05


class TrainingState(NamedTuple):
    """A training state has the tensors that a training needs to go on, and notes that JSON can hold."""

    tensors: dict[str, Tensor]
    notes: dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint is a file's content, with the number of epochs that are done and the most that there will be."""

    content: bytes
    epoch: int
    epochs: int


class Checkpoints:
    """Checkpoints connect one training with whoever keeps its state.

    The training resumes from `latest` if that is whole. It passes a new checkpoint to `keep` at the end of each epoch
    that is at least `interval` seconds after the one before, so a short training makes none. They come less often
    where they would slow it down, except that with no interval there is one after every epoch.
    """

    def __init__(self, latest: bytes | None, keep: Callable[[Checkpoint], None], interval: float) -> None:
        self._keep, self._interval = keep, interval
        self.resumed = _read(latest) if latest else None
        self.is_damaged = bool(latest) and self.resumed is None
        # What the training had taken by the checkpoint that it resumes from.
        self.earlier_seconds: float = self.resumed.notes["seconds"] if self.resumed else 0.0
        self._started = time.monotonic()
        self._due, self._is_claimed = self._started + interval, False

    def claim(self) -> bool:
        """Return true to the first caller only. An architecture that trains in stages resumes only its first."""
        is_first, self._is_claimed = not self._is_claimed, True
        return is_first

    def offer(self, epoch: int, epochs: int, state: Callable[[], TrainingState]) -> None:
        """Make a checkpoint of the state after that epoch, if one is due."""
        if (now := time.monotonic()) < self._due:
            return
        tensors, notes = state()
        progress = {"epoch": epoch, "epochs": epochs, "seconds": self.earlier_seconds + now - self._started}
        content = _written(TrainingState(tensors, notes | progress))
        self._keep(Checkpoint(content, epoch, epochs))
        if self._interval:
            self._due = now + max(self._interval, (time.monotonic() - now) / _LARGEST_OVERHEAD)


def _written(state: TrainingState) -> bytes:
    # Copies, since the format refuses tensors that share memory.
    tensors = {name: each.cpu().clone(memory_format=torch.contiguous_format) for name, each in state.tensors.items()}
    notes = json.dumps(state.notes)
    return safetensors.torch.save(tensors, metadata={"training": notes, "checksum": _checksum(tensors, notes)})


def _read(content: bytes) -> TrainingState | None:
    """Return the state in a checkpoint, or None if it is damaged."""
    try:
        tensors = safetensors.torch.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        is_whole = metadata["checksum"] == _checksum(tensors, metadata["training"])
    except (safetensors.SafetensorError, ValueError, KeyError):
        return None
    return TrainingState(tensors, json.loads(metadata["training"])) if is_whole else None


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    checksum = zlib.crc32(json.dumps([notes, sorted(tensors)]).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)
