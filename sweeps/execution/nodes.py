"""Ask each node's monitor for the heartbeats of its workers."""

import contextlib
from collections.abc import Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweeps.execution.monitor import Heartbeat, NodeMonitor

_SECONDS_FOR_LAST_WORDS = 3
# A call that is stuck behind a broken link may stay so long after the link is back, and a new monitor gets a new one.
_SECONDS_BEFORE_NEW_MONITOR, _SECONDS_FOR_FIRST_MONITOR = 25, 60


class _RemoteMonitor(NodeMonitor):
    """This monitor first fetches an object from the driver, as workers must, which tries the link in that direction."""

    def __init__(self, folder: str | None, probe: list[Any]) -> None:
        ray.get(probe)
        super().__init__(folder)


class NodeLink:
    """A node link is the driver's line to one node's monitor. On an embedded Ray, the driver is the monitor itself."""

    def __init__(self, node: Mapping[str, Any], now: float, own_folder: str | None) -> None:
        self.id, self.host = node["NodeID"], node["NodeManagerHostname"]
        # Where its workers keep their files, which is known once the monitor has answered.
        self.folder, self.heard, self.has_warned = own_folder, now, False
        # When there last were jobs for a further worker.
        self.wanted = now
        self._own = NodeMonitor(own_folder) if own_folder else None
        self._monitor: Any = None
        self._asked: tuple[ray.ObjectRef[Any], float] | None = None

    def poll(self, offsets: Mapping[int, int], now: float) -> dict[int, Heartbeat] | None:
        """Return the heartbeats if the monitor has answered since the last call."""
        if self._own:
            self.heard = now
            return self._own.beat(offsets)[1]
        beats, patience = None, _SECONDS_BEFORE_NEW_MONITOR if self.folder else _SECONDS_FOR_FIRST_MONITOR
        if self._asked:
            answer, asked = self._asked
            try:
                self.folder, beats = ray.get(answer, timeout=0)
                self.heard, self.has_warned, self._asked = now, False, None
            except ray.exceptions.GetTimeoutError:
                if now - asked > patience:
                    self._drop_monitor()
            except ray.exceptions.RayError:
                self._drop_monitor()
        return beats

    def ask(self, offsets: Mapping[int, int], now: float) -> None:
        """Ask for the next heartbeats, unless the last request is still open."""
        if self._own or self._asked:
            return
        if self._monitor is None:
            there: Any = NodeAffinitySchedulingStrategy(self.id, soft=False)
            self._monitor = ray.remote(_RemoteMonitor).options(num_cpus=0, scheduling_strategy=there)
            self._monitor = self._monitor.remote(self.folder, [ray.put(None)])
        self._asked = self._monitor.beat.remote(offsets), now

    def end(self, number: int, offset: int, *, waits: bool) -> Heartbeat | None:
        """Kill a worker's process, and return its last heartbeat if that comes in time."""
        if self._own:
            return self._own.end(number, offset)
        with contextlib.suppress(ray.exceptions.RayError):
            if self._monitor is not None:
                return ray.get(self._monitor.end.remote(number, offset), timeout=_SECONDS_FOR_LAST_WORDS * waits)
        return None

    def close(self) -> None:
        """Let the monitor go, since the autoscaler keeps a node that has any actor."""
        if self._monitor is not None:
            self._monitor.close.remote()  # the actor ends after that, once its handle is gone
        self._monitor = self._asked = None

    def _drop_monitor(self) -> None:
        ray.kill(self._monitor)
        self._monitor = self._asked = None
