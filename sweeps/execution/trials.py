"""Run the driver's trials in one Ray Tune `fit()`."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweeps.execution import ray_internals
from sweeps.execution.actor import Actor, resources_of
from sweeps.execution.driver import Driver
from sweeps.execution.tracking import Listeners


class Sweep:
    """A sweep joins the driver and the listeners to Tune, by way of a searcher, a trial scheduler and a callback."""

    def __init__(self, driver: Driver, listeners: Listeners) -> None:
        self.driver, self.listeners = driver, listeners
        # By id, the trials that have not ended.
        self.trials: dict[str, Trial] = {}
        self.controller: Any = None
        self._error: Exception | None = None

    def run(self, *, frees_workers: bool) -> None:
        """Run all the trials. Unless the process is about to leave its Ray, it must also free the workers."""
        tuner = tune.Tuner(
            Actor,
            tune_config=tune.TuneConfig(
                search_alg=_JobSearcher(self),
                scheduler=_PoolScheduler(self),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=_name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=str(self.driver.cluster.scratch),
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # the default one clears a notebook's output
                callbacks=[_Receiver(self)],
                # Tune would restart a trial from its first cell. The scheduler issues only what is left.
                failure_config=tune.FailureConfig(max_failures=0),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except BaseException as error:
            self.driver.pool.close()
            self.listeners.abandon()
            if frees_workers and self.controller and self.driver.cluster.head.answers:
                self.update_controller()
                self.controller.cleanup()
            raise self._error or error from None

    @contextlib.contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Remember an error, since Tune wraps it, which would hide a cause such as a full disk."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error
            raise

    def update_controller(self) -> None:
        """Have Tune keep the actors of new workers between their trials, and let those of the others go."""
        while self.driver.joined:
            ray_internals.keep_actor(self.controller, resources_of(self.driver.joined.pop().config))
        while self.driver.left:
            worker = self.driver.left.pop()
            ray_internals.release_actor(self.controller, resources_of(worker.config))
            if trial := self.trials.pop(worker.trial_id or "", None):
                self.listeners.tell("on_trial_error", iteration=0, trial=trial)
                self.controller.stop_trial(trial)

    def __getstate__(self) -> dict[str, Any]:
        # `Tuner` pickles its searcher and callbacks for a restore that is never used.
        return {}


def _name(trial: Trial) -> str:
    words = "-".join(str(trial.config.get(key, ""))[:40] for key in ("stage", "dataset", "model"))
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', words)}-{trial.trial_id}"


class _JobSearcher(Searcher):
    """The searcher suggests the driver's next trial to Tune."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__()
        self._sweep = sweep

    def suggest(self, trial_id: str) -> Any:
        driver = self._sweep.driver
        with self._sweep.keeping_errors():
            if driver.is_finished:
                driver.pool.close()
                return Searcher.FINISHED
            return driver.issue(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _PoolScheduler(FIFOScheduler):
    """Tune asks this scheduler before each step, which is when it learns of changes to the pool."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__()
        self._sweep = sweep

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._sweep.trials[trial.trial_id] = trial

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none, which has Tune run every trial as soon as its own actor is free."""
        self._sweep.controller = tune_controller
        self._sweep.update_controller()


class _Receiver(TrialProgressCallback):
    """The receiver passes Tune's events on to the driver, and then to the listeners.

    By its class, it takes the place of the callback with which Tune prints each trial.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    def setup(self, *arguments: Any, **info: Any) -> None:
        with self._sweep.keeping_errors():
            self._sweep.listeners.setup(**info)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._sweep.driver.hear_from(trial.trial_id)
        self._sweep.listeners.tell("on_trial_start", iteration=iteration, trial=trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        with self._sweep.keeping_errors():
            self._sweep.driver.receive(trial.trial_id, result)
        self._sweep.listeners.tell("on_trial_result", iteration=iteration, trial=trial, result=result)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._sweep.trials.pop(trial.trial_id, None)
        self._sweep.listeners.tell("on_trial_complete", iteration=iteration, trial=trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._sweep.trials.pop(trial.trial_id, None)
        with self._sweep.keeping_errors():
            # `Trial.get_error` looks in the storage folder, where the file is copied only later.
            self._sweep.driver.lose(trial.trial_id, Path(trial.error_file).read_text() if trial.error_file else "")
        self._sweep.listeners.tell("on_trial_error", iteration=iteration, trial=trial)

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._sweep.listeners.tell("on_step_begin", iteration=iteration)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with self._sweep.keeping_errors():
            self._sweep.driver.tick()
        self._sweep.listeners.tell("on_step_end", iteration=iteration)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        self._sweep.listeners.tell("on_experiment_end")
