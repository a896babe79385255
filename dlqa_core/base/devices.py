"""Handle what differs between a CPU and an accelerator.

On a CPU, looking at a value is free and saves work. On a GPU it stalls the queue of kernels, so each step there does
all its work under masks, with shapes that are known beforehand.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

# Tests empty it, to run the accelerators' steps on a CPU.
HOST_TYPES = {"cpu"}
_CUDNN: Any = torch.backends.cudnn
_MATMUL: Any = torch.backends.cuda.matmul
_CPU_MATMUL: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
_PASS_DIVISOR = ContextVar("pass divisor", default=1)


def is_host(device: torch.device) -> bool:
    """Return whether the device is a CPU, where looking at a value is free."""
    return device.type in HOST_TYPES


def may_hold(mask: Tensor) -> bool:
    """Return whether the mask may be true anywhere. On an accelerator, where looking is costly, it always may."""
    return not is_host(mask.device) or bool(mask.any())


def clock(device: torch.device) -> float:
    """Wait until the device has done all that it was given, and return the time in seconds."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def is_pinned_for(device: torch.device) -> bool:
    """Return whether to make a tensor for this device in pinned memory, whose copy does not wait for the kernels."""
    return device.type == "cuda"


def fault_of(device: torch.device) -> str | None:
    """Run real kernels on the device, and return why they fail, or None if they work.

    PyTorch may see a GPU that it was not compiled for. After some errors, all that a process sends to a GPU fails.
    """
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None


def use_float32() -> None:
    """Turn off TF32, whose ten bits are far coarser than the judge and the metrics allow for.

    Call it after the user's code is loaded, since that often turns it on.
    """
    # PyTorch has an older and a newer set of flags, and raises an error where they disagree.
    torch.set_float32_matmul_precision("highest")
    _CUDNN.allow_tf32 = False
    _CUDNN.conv.fp32_precision = _CUDNN.rnn.fp32_precision = "ieee"
    _CUDNN.deterministic, _CUDNN.benchmark = True, False


@contextlib.contextmanager
def using_float32() -> Iterator[None]:
    """Turn off TF32 inside the block, and give the caller's settings back afterwards."""
    earlier = {each: each.fp32_precision for each in (_CUDNN.conv, _CUDNN.rnn, _MATMUL, _CPU_MATMUL)}
    choices = _CUDNN.deterministic, _CUDNN.benchmark
    use_float32()
    try:
        yield
    finally:
        _CUDNN.allow_tf32 = earlier[_CUDNN.conv] == "tf32"
        if earlier[_MATMUL] == "tf32":
            torch.set_float32_matmul_precision("medium" if earlier[_CPU_MATMUL] == "bf16" else "high")
        _CUDNN.deterministic, _CUDNN.benchmark = choices
        for each, precision in earlier.items():
            each.fp32_precision = precision


def rows_per_pass(planned: int) -> int:
    """Return how many rows to take at once, which is fewer than planned inside `smaller_passes`."""
    return max(1, planned // _PASS_DIVISOR.get())


@contextlib.contextmanager
def smaller_passes(divisor: int) -> Iterator[None]:
    """Divide the size of the passes that do not go through the model under test, after memory has run out."""
    token = _PASS_DIVISOR.set(divisor)
    try:
        yield
    finally:
        _PASS_DIVISOR.reset(token)
