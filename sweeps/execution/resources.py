"""Work out how many workers this process may use, and what share of a GPU each gets."""

import logging
import math
import os
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from dlqa_core.base.errors import InputError, require

log = logging.getLogger(__name__)

# A small network leaves most of a GPU idle, and each process on one costs about half a gigabyte of it.
WORKERS_PER_GPU = 4
_SMALLEST_GPU_SHARE = 0.01


@dataclass(frozen=True)
class Placement:
    """A placement says where and how the user asked to run. None leaves it to dlqa. It never changes a result."""

    address: str | None = None
    workers: int | None = None
    gpu_share: float | None = None

    def __post_init__(self) -> None:
        is_count = self.workers is None or (isinstance(self.workers, Integral) and self.workers >= 1)
        require(is_count, "workers", "a whole number from 1 up", self.workers)
        require(isinstance(self.gpu_share, Real | None), "gpu_share", "a number", self.gpu_share)
        require(isinstance(self.address, str | None), "address", "HOST:PORT or 'auto'", self.address)
        if self.gpu_share and not _SMALLEST_GPU_SHARE <= self.gpu_share <= 1:
            raise InputError(f"--gpu-share must be 0, or from {_SMALLEST_GPU_SHARE} to 1, not {self.gpu_share}.")


def usable_cores() -> int:
    """Return the fewest cores that CPU affinity, a container's quota and a SLURM allocation allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdigit():
        limits.append(int(slurm))
    if quota := container_quota(Path("/sys/fs/cgroup")):
        limits.append(math.floor(quota))
    return max(1, min(limits))


def local_workers(wanted: int | None) -> int:
    """Return how many workers to start here: as many as are wanted, up to one per usable core."""
    cores = usable_cores()
    if wanted and wanted > cores:
        log.warning("Asked for %d workers, but this process may use only %d cores.", wanted, cores)
    return min(wanted or cores, cores)


def container_quota(cgroups: Path) -> float | None:
    """Return how many cores the cgroup (version 2 or 1) allows, or None if it sets no limit."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = (float(word) for name in files for word in (cgroups / name).read_text().split())
        except (OSError, ValueError):  # absent, or "max"
            continue
        return quota / period if quota > 0 else None
    return None


def gpu_share(gpus: float, workers: int) -> float:
    """Return the share that spreads `workers` evenly over the GPUs, or 0 if there are none."""
    if not gpus:
        return 0.0
    # Ray counts resources in ten-thousandths, and rounding up would leave no room for the last worker.
    return math.floor(10_000 / min(WORKERS_PER_GPU, math.ceil(workers / gpus))) / 10_000
