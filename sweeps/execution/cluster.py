"""Starting Ray, and finding out how many workers it has room for."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import ray
import torch
from ray._private.node import Node

from sweeps.resources import gpu_share, local_workers

# Ray puts sockets about 70 characters below its folder, and a socket's whole path may have 103.
_LONGEST_TEMPORARY_FOLDER = 18


@dataclass(frozen=True)
class Cluster:
    scratch: Path
    gpu_share: float
    most_workers: int | None

    @property
    def worker_resources(self) -> dict[str, float]:
        return {"CPU": 1, "GPU": self.gpu_share}

    def slots(self) -> int:
        room = sum(self._room(node["Resources"]) for node in ray.nodes() if node["Alive"])
        return min(room, self.most_workers or room)

    def _room(self, resources: dict[str, float]) -> int:
        cores = math.floor(resources.get("CPU", 0))
        if not self.gpu_share:
            return cores
        return min(cores, math.floor(resources.get("GPU", 0)) * math.floor(1 / self.gpu_share))


@contextlib.contextmanager
def embedded_ray(workers: int | None) -> Iterator[Cluster]:
    workers, gpus = local_workers(workers), torch.cuda.device_count()
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="dlqa", dir=parent, ignore_cleanup_errors=True) as scratch:
        try:
            # Ray puts the working folder on its workers' import path, where a user's `analysis.py` would hide
            # ours. Its API server, even with no dashboard, would ask cloud metadata addresses who hosts it.
            with contextlib.chdir(scratch), mock.patch.object(Node, "start_api_server"):
                ray.init(
                    address="local",
                    num_cpus=workers,
                    num_gpus=gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
                    _temp_dir=scratch,
                )
            yield Cluster(Path(scratch), gpu_share(gpus, workers), workers)
        finally:
            ray.shutdown()
