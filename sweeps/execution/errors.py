"""A cluster that cannot be worked with stops a study with a `ClusterError`."""

from dlqa_core.base.errors import InputError
from sweeps.execution.interrupts import resume_advice


class ClusterError(InputError):
    """The cluster is gone, or its workers cannot be reached. The message ends with how to resume."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} {resume_advice()}")
