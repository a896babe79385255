"""The Ray actor is a thin shell around a `Worker`, and outlives the trials that it serves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import tune

from sweeps.worker.jobs import Job, JobReport
from sweeps.worker.worker import Worker

# Among a payload's objects, the key of the checkpoint that its job resumes from.
CHECKPOINT = "checkpoint"


@dataclass
class JobPayload:
    """A payload is a job with references to the data and weights that it needs.

    Tune copies a trial's config and keeps it to the end of the sweep. A payload is never copied, so emptying it when
    the trial ends frees what it held.
    """

    job: Job | None
    objects: dict[str, "ray.ObjectRef[Any]"]

    def empty(self) -> None:
        self.job, self.objects = None, {}

    def __deepcopy__(self, memo: object) -> "JobPayload":
        return self

    def __repr__(self) -> str:
        return "payload"


class Actor(tune.Trainable):
    """An actor does one job per Tune trial, and returns one of the job's reports at each step."""

    def setup(self, config: dict[str, Any]) -> None:
        has_gpu = bool(ray.get_gpu_ids()) and torch.cuda.is_available()
        self._worker = Worker(torch.device("cuda" if has_gpu else "cpu"))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        payload = new_config["payload"]
        self._reports = self._work(payload)
        return True

    def _work(self, payload: JobPayload) -> Iterator[JobReport]:
        assert payload.job is not None
        checkpoint = ray.get(payload.objects[CHECKPOINT]) if CHECKPOINT in payload.objects else None
        yield from self._worker.work(payload.job, lambda key: ray.get(payload.objects[key]), checkpoint)

    def step(self) -> dict[str, Any]:
        report = next(self._reports)
        gpus = [str(each) for each in ray.get_gpu_ids()]
        report.worker |= {"node": ray.get_runtime_context().get_node_id(), "gpus": gpus}
        if gpus and self._worker.device.type != "cuda":
            report.notices.add("A worker has a share of a GPU that PyTorch cannot use, so it works on its CPU.")
        return {"report": report, "done": report.last}
