"""The Ray actor is a thin shell around a `Worker`, and outlives the trials that it serves.

Its first trial only starts it. Each later one does a job, which the driver has assigned to this very actor.
"""

import dataclasses
import pickle
import signal
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import ray
from ray import tune

from sweeps.execution.monitor import WorkerFiles

if TYPE_CHECKING:
    from sweeps.worker.jobs import JobReport

START = "start"
# Among a payload's objects, the keys of the job's architecture and of the checkpoint that it resumes from.
ARCHITECTURE, CHECKPOINT = "architecture", "checkpoint"


class SharedObject(NamedTuple):
    """A shared object lies in Ray's store, from which a worker fetches it only if it needs it."""

    reference: "ray.ObjectRef[Any]"
    megabytes: float


def resources_of(worker: Mapping[str, Any]) -> tune.PlacementGroupFactory:
    """Return the resources of one worker on its node.

    Tune reuses an actor only for a trial with equal resources. Every node meets the second condition, which makes
    each worker's differ, and so sends a trial to the actor that the driver chose.
    """
    conditions = {"ray.io/node-id": worker["node"], "dlqa-worker": f"!{worker['number']}"}
    return tune.PlacementGroupFactory([{"CPU": 1, "GPU": worker["gpu_share"]}], bundle_label_selector=[conditions])


class Actor(tune.Trainable):
    """An actor does one job per Tune trial, and returns one of the job's reports at each step."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        return resources_of(config["worker"]) if "worker" in config else None

    def setup(self, config: dict[str, Any]) -> None:
        self._files = WorkerFiles(config["folder"], config["worker"]["number"])
        # An embedded Ray blocks SIGTERM, which child processes would inherit, and Ray turns it into `sys.exit`.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        self._architecture: tuple[object, Any] = None, None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, pickled_job: bytes, objects: Mapping[str, SharedObject]) -> None:
        """Take the job of the next trial. It is not in the trial's config, which Tune copies, logs and keeps."""
        self._reports = self._work(pickled_job, objects)

    def step(self) -> dict[str, Any]:
        self._files.note(None)
        if self.config["stage"] == START:
            result = self._start()
            self._files.note(0)
            return result | {"done": True}
        report = next(self._reports)
        gpus = [str(each) for each in ray.get_gpu_ids()]
        report.worker |= {"node": ray.get_runtime_context().get_node_id(), "gpus": gpus}
        if self._notice:
            report.notices.add(self._notice)
        self._files.note(report.megabytes)
        return {"report": report, "done": report.last}

    def _start(self) -> dict[str, Any]:
        """Import the worker, which takes seconds, and return this actor's handle or the reason why it cannot work."""
        try:
            from sweeps.worker.environment import own_code
            from sweeps.worker.gpus import device_for
            from sweeps.worker.worker import Worker
        except Exception as error:
            return {"code": f"a dlqa that cannot be imported ({type(error).__name__}: {error})"}
        device, self._notice = device_for(self.config["worker"]["gpu_share"])
        self._worker = Worker(device)
        return {"code": own_code(), "actor": ray.get_runtime_context().current_actor}

    def _work(self, pickled_job: bytes, objects: Mapping[str, SharedObject]) -> Iterator["JobReport"]:
        def fetch(key: str) -> Any:
            self._files.note(objects[key].megabytes)
            ray.wait([objects[key].reference])
            self._files.note(None)
            return ray.get(objects[key].reference)

        if self._architecture[0] != objects[ARCHITECTURE].reference:
            self._architecture = objects[ARCHITECTURE].reference, fetch(ARCHITECTURE)
        # Only now, since the user's imports may take long, and that is work and not silence.
        job = dataclasses.replace(pickle.loads(pickled_job), architecture=self._architecture[1])
        yield from self._worker.work(job, fetch, fetch(CHECKPOINT) if CHECKPOINT in objects else None)
