"""Watch the nodes of a running Ray: how many workers they have room for, and whether they run the driver's code."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dlqa_core.base.errors import InputError
from sweeps.execution.resources import Placement, gpu_share
from sweeps.worker.environment import code_finder, require_same_code

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 1.0
# Long enough for an autoscaler to boot a machine and install PyTorch on it.
_MINUTES_FOR_FIRST_NODE = 20
_FEWEST_WORKERS_ASKED_FOR = 4


class Cluster:
    """A cluster is the driver's view of a running Ray, whether embedded or joined."""

    def __init__(self, scratch: Path, placement: Placement, *, outlives_study: bool = False) -> None:
        self.scratch, self._placement = scratch, placement
        # Whether the process stays connected to it, so that nothing is cleaned up for the study.
        self.outlives_study = outlives_study
        self._gpu_share = placement.gpu_share or 0.0
        self._probes: dict[str, tuple[str, ray.ObjectRef[Any]] | None] = {}
        self._demand: list[ray.ObjectRef[Any]] = []
        self._slots, self._next_poll = 0, 0.0

    @property
    def worker_resources(self) -> dict[str, float]:
        return {"CPU": 1, "GPU": self._gpu_share}

    def prepare(self) -> None:
        """Wait for a node that can work, and settle each worker's share of a GPU."""
        deadline = time.monotonic() + 60 * _MINUTES_FOR_FIRST_NODE
        while not (nodes := [node["Resources"] for node in _living_nodes() if node["Resources"].get("CPU", 0) >= 1]):
            if not self._demand:
                log.info("The cluster has no CPU to work on. Waiting up to %d min for a node.", _MINUTES_FOR_FIRST_NODE)
            if time.monotonic() > deadline:
                raise InputError("No node with a CPU has joined the cluster.")
            self._ask_for(1)
            time.sleep(_SECONDS_BETWEEN_POLLS)
        gpus = sum(node.get("GPU", 0) for node in nodes)
        if self._placement.gpu_share is None:
            cores = int(sum(node["CPU"] for node in nodes if node.get("GPU")))
            self._gpu_share = gpu_share(gpus, min(cores, self._placement.workers or cores))
        elif self._gpu_share and not gpus:
            raise InputError("--gpu-share asks for a GPU, but no working node of the cluster has one.")
        if self._gpu_share:
            log.info("Each worker gets %.2g of a GPU.", self._gpu_share)

    def slots(self, running: int, ready: int) -> int:
        """Return how many trials there is room for now. With `ready` jobs left over, ask the autoscaler for more."""
        if time.monotonic() < self._next_poll:
            return self._slots
        self._next_poll, nodes = time.monotonic() + _SECONDS_BETWEEN_POLLS, _living_nodes()
        most = self._placement.workers or math.inf
        slots = int(min(most, sum(self._room(node["Resources"]) for node in nodes)))
        if self._slots and not slots:
            log.warning("Every working node is gone. Waiting for one to join.")
        self._slots = slots
        if self._placement.address:
            self._check_code(nodes)
            wanted = min(ready, most - slots, max(slots, _FEWEST_WORKERS_ASKED_FOR))
            self._ask_for(int(wanted) if running >= slots else 0)
        return slots

    def _room(self, resources: dict[str, float]) -> int:
        """Return how many workers fit on a node with these resources."""
        cores = math.floor(resources.get("CPU", 0))
        if not self._gpu_share:
            return cores
        return min(cores, math.floor(resources.get("GPU", 0)) * math.floor(1 / self._gpu_share))

    def _ask_for(self, workers: int) -> None:
        """Show the autoscaler a demand for that many workers, as idle tasks that cannot start.

        Unlike `request_resources`, such tasks end with a killed driver.
        """
        _, self._demand = ray.wait(self._demand, num_returns=len(self._demand), timeout=0) if self._demand else ([], [])
        while len(self._demand) > workers:
            ray.cancel(self._demand.pop())
        if len(self._demand) < workers:
            idle = ray.remote(num_cpus=1, num_gpus=self._gpu_share, max_retries=0)(lambda: None)
            self._demand += [idle.remote() for _ in range(workers - len(self._demand))]

    def _check_code(self, nodes: list[dict[str, Any]]) -> None:
        """Probe each new node, and refuse one whose dlqa is not the driver's.

        A node with no dlqa, or a very different one, could not even send a report that says so.
        """
        for node in nodes:
            if node["NodeID"] not in self._probes and self._room(node["Resources"]):
                there: Any = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                probe = ray.remote(num_cpus=0, scheduling_strategy=there, max_retries=0)(code_finder())
                self._probes[node["NodeID"]] = node["NodeManagerHostname"], probe.remote()
        for node_id, waiting in self._probes.items():
            if waiting and ray.wait([waiting[1]], timeout=0)[0]:
                self._probes[node_id] = None
                try:
                    require_same_code(waiting[0], ray.get(waiting[1]))
                except ray.exceptions.RayError:
                    continue  # the node is gone


def _living_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]
