"""Pass a study's trials on to Tune's loggers, and to the caller's own callbacks."""

import contextlib
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.logger import TBXLoggerCallback

from analysis.results.layout import Layout
from dlqa_core.base.errors import InputError
from sweeps.execution.actor import START

log = logging.getLogger(__name__)

# The driver waits for each request, and MLflow would try a server that is down for four minutes.
_MLFLOW_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}


def logger_for(track: str, layout: Layout, study_name: str) -> tune.Callback:
    """Return Tune's logger for TensorBoard or for MLflow, which by default writes into the folder's logs."""
    if track == "tensorboard":
        return TBXLoggerCallback()
    for name, value in _MLFLOW_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        store = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{layout.logs / 'mlflow.db'}"
        return MLflowLoggerCallback(store, experiment_name=study_name)
    except ImportError as error:
        raise InputError("Tracking with MLflow needs that package: pip install mlflow-skinny") from error


class Listeners:
    """Listeners are the callbacks that see the trials of a study's jobs. What they write is kept in `folder`.

    A callback that raises is reported and dropped, since a tracking server that is down must not end a study.
    """

    def __init__(self, callbacks: Sequence[tune.Callback], folder: Path) -> None:
        for each in (each for each in callbacks if not isinstance(each, tune.Callback)):
            raise InputError(f"A callback must be an instance of ray.tune.Callback, and {each!r} is not.")
        self._callbacks, self._folder = list(callbacks), folder
        self._trials: list[Trial] = []
        self._open: set[Trial] = set()

    def setup(self, **info: Any) -> None:
        for each in self._callbacks:
            try:
                each.setup(**info)
            except Exception as error:
                raise InputError(f"{type(each).__name__} cannot start: {type(error).__name__}: {error}") from error

    def tell(self, event: str, **info: Any) -> None:
        """Call the hook of that name, if the event is about no trial or about one that does a job."""
        trial = info.get("trial")
        if not self._callbacks or (trial and trial.config["stage"] == START):
            return
        if event == "on_trial_start":
            self._begin(info["trial"])
        elif trial and trial not in self._open:
            return
        for each in list(self._callbacks):
            try:
                getattr(each, event)(**info | {"trials": self._trials})
            except Exception as error:
                log.warning("%s failed, and is told no more: %s: %s", type(each).__name__, type(error).__name__, error)
                self._callbacks.remove(each)
        if event in ("on_trial_complete", "on_trial_error"):
            self._end(info["trial"])

    def abandon(self) -> None:
        """Tell of an error in each trial that is still open, which a tracker would show as running for ever."""
        for trial in list(self._open):
            self.tell("on_trial_error", iteration=0, trial=trial)

    def _begin(self, trial: Trial) -> None:
        """Make the trial's directory, which Tune keeps in a temporary place, lead into the result folder."""
        self._trials.append(trial)
        self._open.add(trial)
        (kept := self._folder / str(trial)).mkdir(parents=True, exist_ok=True)
        own = Path(str(trial.local_path))
        shutil.rmtree(own, ignore_errors=True)
        own.symlink_to(kept)

    def _end(self, trial: Trial) -> None:
        self._open.remove(trial)
        kept = self._folder / str(trial)
        for path in (*kept.glob("*.pkl"), kept / "error.txt"):  # a result folder holds no pickle and no absolute path
            path.unlink(missing_ok=True)
        Path(str(trial.local_path)).unlink()
        with contextlib.suppress(OSError):
            kept.rmdir()  # if nothing was written
