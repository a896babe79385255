"""Keep a pool of workers: start them where there is room, listen to their heartbeats, and replace the silent."""

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from dlqa_core.base.local_paths import without_folders
from sweeps.execution.clock import WaitingClock
from sweeps.execution.cluster import Cluster
from sweeps.execution.crashes import death_of
from sweeps.execution.errors import ClusterError
from sweeps.execution.monitor import Heartbeat
from sweeps.execution.nodes import NodeLink
from sweeps.scheduling.retries import Death

log = logging.getLogger(__name__)

# A worker that is silent for half of this gets a warning, and after all of it a replacement.
SECONDS_OF_SILENCE = 20.0
_SECONDS_BETWEEN_BEATS = 0.5
_SECONDS_TO_START, _SECONDS_UNREACHABLE, _SECONDS_BETWEEN_COMPLAINTS = 60, 90, 300
# A new worker takes seconds to start, so an idle one is kept for this long.
SECONDS_KEPT_IDLE = 60.0
_MOST_FAILED_STARTS = 12
_LAST_OUTPUT_BYTES = 20_000
_PORTS = (
    "Check that the firewall lets the driver and the node reach each other's worker ports, which are 10002 to 19999 "
    "unless `ray start` was given others."
)


@dataclass(eq=False)
class PooledWorker:
    """A pooled worker is the driver's record of one actor. Its times are those of the pool's clock."""

    number: int
    node: NodeLink
    gpu_share: float
    # When it last gave a sign of life, and when it last began or ended a trial.
    heard: float
    since: float
    # None until it has started.
    actor: Any = None
    trial_id: str | None = None
    # The ids of the models that it holds, the latest last.
    loaded: tuple[str, ...] = ()
    beat: Heartbeat | None = None
    last_output: bytes = b""
    has_warned: bool = False

    @property
    def config(self) -> dict[str, Any]:
        return {"number": self.number, "node": self.node.id, "gpu_share": self.gpu_share}

    @property
    def offset(self) -> int:
        return self.beat.offset if self.beat else 0

    @property
    def title(self) -> str:
        return f"Worker {self.number} on {self.node.host}"

    def __str__(self) -> str:
        return f"worker {self.number} on {self.node.host}"


class WorkerPool:
    """The pool decides which workers there are. `on_leave` learns of each that goes, with its death if it had one."""

    def __init__(self, cluster: Cluster, output: Path, on_leave: Callable[[PooledWorker, Death | None], None]) -> None:
        self._cluster, self._output, self._on_leave = cluster, output, on_leave
        self.workers: dict[int, PooledWorker] = {}
        self.clock, self._numbers = WaitingClock(), itertools.count(1)
        self._nodes: dict[str, NodeLink] = {}
        self._failed_starts: Counter[str] = Counter()
        self._crashed_starts = 0
        self._next_beat, self._next_complaint = 0.0, _SECONDS_TO_START / 2

    @property
    def idle(self) -> list[PooledWorker]:
        """Return the workers that can take a job now, with the longest idle first."""
        idle = (each for each in self.workers.values() if each.trial_id is None and not each.has_warned)
        return sorted(idle, key=lambda each: each.since)

    def add(self, jobs: int) -> PooledWorker | None:
        """Return a new worker, if that many jobs are more than the starting ones will take, and a node has room."""
        starting = sum(each.actor is None for each in self.workers.values())
        if jobs <= starting or len(self.workers) >= self._cluster.most_workers or not self._cluster.head.answers:
            return None
        now, counts = self.clock(), self._counts()
        nodes = [
            node
            for node in self._nodes.values()
            if node.folder
            and now - node.heard < SECONDS_OF_SILENCE / 4
            and counts[node.id] < self._cluster.room(node.id)
        ]
        if not nodes:
            return None
        # Nodes are filled one by one, so that the autoscaler can take back the others.
        node = min(nodes, key=lambda each: (self._failed_starts[each.id], -counts[each.id]))
        worker = PooledWorker(next(self._numbers), node, self._cluster.gpu_share, now, now)
        self.workers[worker.number] = worker
        return worker

    def _counts(self) -> Counter[str]:
        return Counter(each.node.id for each in self.workers.values())

    def hear(self, worker: PooledWorker) -> None:
        if worker.has_warned:
            log.info("%s answers again.", worker.title)
        worker.heard, worker.has_warned = self.clock(), False

    def started(self, worker: PooledWorker, actor: Any) -> None:
        worker.actor, self._crashed_starts = actor, 0
        del self._failed_starts[worker.node.id]

    def died(self, worker: PooledWorker, ray_error: str) -> None:
        """Remove a worker whose trial has ended in an error."""
        self._end(worker)
        death = death_of(worker.last_output.decode(errors="replace"), ray_error)
        if not self._cluster.is_alive(worker.node.id):
            death = Death("its node was lost", "outside")
        self._leave(worker, death)
        if worker.actor is None:
            self._failed_starts[worker.node.id] += 1
            self._crashed_starts += 1
            if self._crashed_starts >= _MOST_FAILED_STARTS and all(
                each.actor is None for each in self.workers.values()
            ):
                raise ClusterError(f"No worker can start. The latest was {worker}: {death.cause.rstrip('.')}.")

    def watch(self, jobs: int, *, is_quiet: bool) -> None:
        """Take the heartbeats and act on them. Call it often, with the count of the jobs that wait for a worker.

        A worker that waits for the driver is judged only while that `is_quiet`, with no report left to read.
        """
        if (now := self.clock()) < self._next_beat or not self._cluster.head.answers:
            return
        self._next_beat = now + _SECONDS_BETWEEN_BEATS
        self._cluster.poll(len(self.workers), jobs)
        self._link_nodes(jobs, now)
        for node in self._nodes.values():
            own = {number: each for number, each in self.workers.items() if each.node is node}
            for number, beat in (node.poll({key: each.offset for key, each in own.items()}, now) or {}).items():
                if number in own:
                    self._take(own[number], beat)
            node.ask({key: each.offset for key, each in own.items()}, now)
        for worker in list(self.workers.values()):
            self._judge(worker, now, is_quiet)
        self._complain(jobs, now)

    def close(self) -> None:
        """End all the workers, after taking their last output."""
        for worker in list(self.workers.values()):
            self._end(worker)
            self._leave(worker, None)
        for node in self._nodes.values():
            node.close()

    def _link_nodes(self, jobs: int, now: float) -> None:
        """Keep a link to each node that has workers, or may be about to get one."""
        counts, can_grow = self._counts(), jobs and len(self.workers) < self._cluster.most_workers
        for node in (each for each in self._cluster.nodes if can_grow and each["NodeID"] not in self._nodes):
            self._nodes[node["NodeID"]] = NodeLink(node, now, self._cluster.own_folder)
        for key, link in list(self._nodes.items()):
            # In a search's short rounds, jobs wait only now and then, and a link must outlast the gaps.
            is_spare = not counts[key] and not can_grow and now - link.wanted > SECONDS_KEPT_IDLE
            link.wanted = now if can_grow else link.wanted
            if is_spare or not self._cluster.is_alive(key):
                self._nodes.pop(key).close()

    def _take(self, worker: PooledWorker, beat: Heartbeat) -> None:
        self._keep_output(worker, beat)
        if beat.is_running and (worker.trial_id is None or beat.awaited_megabytes is None):
            self.hear(worker)

    def _keep_output(self, worker: PooledWorker, beat: Heartbeat) -> None:
        worker.beat, worker.last_output = beat, (worker.last_output + beat.output)[-_LAST_OUTPUT_BYTES:]
        if beat.output:
            lines = without_folders(beat.output.decode(errors="replace")).splitlines()
            with self._output.open("a", encoding="utf-8") as file:
                file.writelines(f"[{worker}] {line}\n" for line in lines)

    def _judge(self, worker: PooledWorker, now: float, is_quiet: bool) -> None:
        """Warn of a silent worker, and remove one that is lost or no longer needed."""
        beat, allowed = worker.beat, SECONDS_OF_SILENCE
        is_watched = beat is not None and now - worker.node.heard < SECONDS_OF_SILENCE / 4
        if beat and is_watched and beat.is_running and beat.awaited_megabytes is not None:
            if not is_quiet:
                return
            allowed += beat.awaited_megabytes  # even a slow link carries a megabyte a second
        if not self._cluster.is_alive(worker.node.id):
            self._remove(worker, Death("its node was lost", "outside"))
        elif worker.actor is None and not (beat and beat.is_running is not None):
            worker.heard = now
            if now - worker.since > _SECONDS_TO_START:  # its processor may be taken, so another node gets a turn
                self._failed_starts[worker.node.id] += 1
                self._remove(worker, None)
        elif worker.trial_id is None and (now - worker.since > SECONDS_KEPT_IDLE or (beat and not beat.is_running)):
            self._remove(worker, None)
        elif now - worker.heard > allowed:
            self._remove(worker, Death(f"it was silent for {now - worker.heard:.0f} s", "outside"))
        elif now - worker.heard > allowed / 2 and not worker.has_warned:
            worker.has_warned = True
            cause = "its process is frozen" if beat and is_watched and not beat.is_running else "it cannot be reached"
            log.warning("%s is silent: %s. It is replaced in %.0f s.", worker.title, cause, allowed / 2)

    def _complain(self, jobs: int, now: float) -> None:
        """Say why there is work but no worker, and give up if every node is there but out of reach."""
        counts = self._counts()
        mute = [node for node in self._nodes.values() if not counts[node.id] and now - node.heard > SECONDS_OF_SILENCE]
        for node in (each for each in mute if not each.has_warned):
            node.has_warned = True
            log.warning("The node %s does not answer. Its link may be down. %s", node.host, _PORTS)
        if not jobs or any(each.actor is not None for each in self.workers.values()):
            self._next_complaint = now + _SECONDS_TO_START / 2
        elif mute and all(now - node.heard > _SECONDS_UNREACHABLE for node in self._nodes.values()):
            raise ClusterError(f"Ray sees {mute[0].host}, but no worker there can be reached. {_PORTS}")
        elif now > self._next_complaint and not mute:
            self._next_complaint = now + _SECONDS_BETWEEN_COMPLAINTS
            if not self._nodes:
                log.warning("There is no node to work on. Waiting for one to join.")
            elif any(each.beat and each.beat.is_running for each in self.workers.values()):
                log.warning("The workers are slow to start. Is the machine overloaded?")
            else:
                log.warning("No worker has started for a while. Are the cluster's processors taken by other jobs?")

    def _remove(self, worker: PooledWorker, death: Death | None) -> None:
        self._end(worker)
        self._leave(worker, death)

    def _end(self, worker: PooledWorker) -> None:
        """Kill a worker's process, which may be frozen, and keep its last output."""
        answers = self._cluster.head.answers and self.clock() - worker.node.heard < SECONDS_OF_SILENCE / 4
        with contextlib.suppress(OSError):  # a full disk is reported by the write of results
            if last := worker.node.end(worker.number, worker.offset, waits=answers):
                self._keep_output(worker, last)
        if worker.actor is not None and self._cluster.head.answers:
            ray.kill(worker.actor)

    def _leave(self, worker: PooledWorker, death: Death | None) -> None:
        del self.workers[worker.number]
        self._on_leave(worker, death)
