"""Handle what differs between a CPU and an accelerator.

On a CPU, looking at a value is free and saves work. On a GPU it stalls the queue of kernels, so each step there does
all its work under masks, with shapes that are known beforehand.
"""

import time

import torch
from torch import Tensor

# Tests empty it, to run the accelerators' steps on a CPU.
HOST_TYPES = {"cpu"}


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
