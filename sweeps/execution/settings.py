"""Configure Ray through environment variables. Ray reads some of them on import, so they must be set before that."""

import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # The result folder is the only record. Tune's own logs and snapshots would cost more than a small trial.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Tune would wait ten minutes for a lost actor to stop, and ask the head for its resources at every turn.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
    "TUNE_STATE_REFRESH_PERIOD": "1000000000",
    # It would print a stack on SIGTERM, as if that were a crash.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # The searcher limits the trials itself, to what the cluster has room for.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",
}


@contextmanager
def restoring_process() -> Iterator[None]:
    """Put back the environment, the signal handlers and the exception hook, which Ray and other libraries change."""
    environment, hook = dict(os.environ), sys.excepthook
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        sys.excepthook = hook
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for number, handler in handlers.items() if threading.current_thread() is threading.main_thread() else ():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def is_ray_running() -> bool:
    """Return whether this process is already connected to a Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def configure_ray(*, embedded: bool) -> None:
    os.environ.update(_SETTINGS)
    logging.getLogger("ray.widgets").setLevel(logging.WARNING)  # in a notebook, importing Ray asks for ipywidgets
    if embedded:
        # Despite its name, this keeps Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Keeps out the machine's other users. Left alone, Ray would write a token into the home folder.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        # On a loaded machine, the default of 30 s is too short.
        os.environ.setdefault("RAY_raylet_start_wait_time_s", "60")
        # Workers inherit these. Each has one core, and a pool of idle threads per library would crowd the others.
        os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
