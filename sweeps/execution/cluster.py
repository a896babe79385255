"""Watch the nodes of a running Ray: how many workers they have room for, and whether they run the driver's code."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dlqa_core.base.errors import InputError
from sweeps.execution.head import HeadWatch
from sweeps.execution.resources import Placement, gpu_share
from sweeps.worker.environment import code_finder, require_same_code

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 1.0
# Long enough for an autoscaler to boot a machine and install PyTorch on it.
_MINUTES_FOR_FIRST_NODE = 20
_FEWEST_WORKERS_ASKED_FOR = 4


class Cluster:
    """A cluster is the driver's view of a running Ray, whether embedded or joined."""

    def __init__(self, scratch: Path, placement: Placement, head: HeadWatch) -> None:
        self.scratch, self._placement, self.head = scratch, placement, head
        self.gpu_share, self.most_workers = placement.gpu_share or 0.0, placement.workers or math.inf
        # An embedded Ray's workers keep their files where the driver can watch them itself.
        self.own_folder = None if placement.address else str(scratch / "workers")
        self._nodes: dict[str, dict[str, Any]] = {}
        self._probes: dict[str, tuple[str, ray.ObjectRef[Any]] | None] = {}
        self._demand: list[ray.ObjectRef[Any]] = []

    @property
    def nodes(self) -> list[dict[str, Any]]:
        """Return the living nodes that have room for a worker, as of the latest poll."""
        return [node for key, node in self._nodes.items() if self.room(key)]

    def is_alive(self, node_id: str) -> bool:
        return node_id in self._nodes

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
            self.head.check()
        gpus = sum(node.get("GPU", 0) for node in nodes)
        if self._placement.gpu_share is None:
            cores = int(sum(node["CPU"] for node in nodes if node.get("GPU")))
            self.gpu_share = gpu_share(gpus, min(cores, self._placement.workers or cores))
        elif self.gpu_share and not gpus:
            raise InputError("--gpu-share asks for a GPU, but no working node of the cluster has one.")
        if self.gpu_share:
            log.info("Each worker gets %.2g of a GPU.", self.gpu_share)

    def poll(self, workers: int, jobs: int) -> None:
        """Look at the nodes. If jobs wait although all the room is taken, ask the autoscaler for more."""
        had_room, self._nodes = bool(self.nodes), {node["NodeID"]: node for node in _living_nodes()}
        if had_room and not self.nodes:
            log.warning("Every working node is gone. Waiting for one to join.")
        if self._placement.address:
            self._check_code()
            room = sum(map(self.room, self._nodes))
            wanted = min(jobs, max(0, self.most_workers - room), max(room, _FEWEST_WORKERS_ASKED_FOR))
            self._ask_for(int(wanted) if workers >= room else 0)

    def room(self, node_id: str) -> int:
        """Return how many workers fit on a node."""
        resources = self._nodes[node_id]["Resources"] if node_id in self._nodes else {}
        cores = math.floor(resources.get("CPU", 0))
        if not self.gpu_share:
            return cores
        return min(cores, math.floor(resources.get("GPU", 0)) * math.floor(1 / self.gpu_share))

    def _ask_for(self, workers: int) -> None:
        """Show the autoscaler a demand for that many workers, as idle tasks that cannot start.

        Unlike `request_resources`, such tasks end with a killed driver.
        """
        _, self._demand = ray.wait(self._demand, num_returns=len(self._demand), timeout=0) if self._demand else ([], [])
        while len(self._demand) > workers:
            ray.cancel(self._demand.pop())
        if len(self._demand) < workers:
            idle = ray.remote(num_cpus=1, num_gpus=self.gpu_share, max_retries=0)(lambda: None)
            self._demand += [idle.remote() for _ in range(workers - len(self._demand))]

    def _check_code(self) -> None:
        """Probe each new node, and refuse one whose dlqa is not the driver's.

        A node with no dlqa, or a very different one, could not even start a worker that says so.
        """
        for node in self.nodes:
            if node["NodeID"] not in self._probes:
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
