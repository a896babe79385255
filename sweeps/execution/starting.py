"""Start an embedded Ray, or join a cluster."""

import contextlib
import dataclasses
import itertools
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
import torch

from dlqa_core.base.errors import InputError
from sweeps.execution import ray_internals, watchdog
from sweeps.execution.cluster import Cluster
from sweeps.execution.errors import ClusterError
from sweeps.execution.head import HeadWatch, greet
from sweeps.execution.interrupts import check_interrupts
from sweeps.execution.resources import Placement, local_workers

log = logging.getLogger(__name__)

# Ray puts sockets about 70 characters below its folder, and a socket's whole path may have 103.
_LONGEST_TEMPORARY_FOLDER = 18
_CONNECTION_SECONDS, _SECONDS_BEFORE_WARNING = 10, 20
_MOST_STARTS, _LONGEST_CAUSE = 3, 400


@contextlib.contextmanager
def running_ray(placement: Placement) -> Iterator[Cluster]:
    """Yield the Ray that is already running, the cluster at the placement's address, or else an embedded one."""
    with HeadWatch() as head, contextlib.ExitStack() as stack:
        if ray.is_initialized():
            if placement.address not in (None, "auto", address := ray.get_runtime_context().gcs_address):
                raise InputError(f"This process is connected to the Ray at {address}. Call `ray.shutdown()` first.")
            scratch, placement = stack.enter_context(_watched_folder()), dataclasses.replace(placement, address=address)
        else:
            with _warning_if_slow():
                scratch = _connected(placement, stack)
        head.watch(ray.get_runtime_context().gcs_address)
        yield Cluster(scratch, placement, head)


@contextlib.contextmanager
def _warning_if_slow() -> Iterator[None]:
    timer = threading.Timer(_SECONDS_BEFORE_WARNING, log.warning, ["Ray is slow to start. Is the machine overloaded?"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _connected(placement: Placement, stack: contextlib.ExitStack) -> Path:
    """Connect this process to a Ray until the stack is closed, and return a scratch folder."""
    for attempt in itertools.count(1):
        scratch = stack.enter_context(_watched_folder())
        stack.callback(_disconnect)
        ray_internals.read_settings_again()
        try:
            if placement.address:
                _join(placement.address, scratch)
            else:
                _start_embedded(placement, scratch)
            break
        except InputError:
            raise
        except Exception as error:  # Ray's timeouts differ in type
            check_interrupts()
            stack.close()
            cause = _in_brief(error)
            if attempt == _MOST_STARTS:
                raise ClusterError(
                    f"Ray did not start in {attempt} tries. Is the machine overloaded? {cause}."
                ) from None
            log.warning("Ray did not start, and is tried again: %s.", cause)
    return scratch


def _disconnect() -> None:
    with ray_internals.leaving_processes():
        ray.shutdown()


def _in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".") or type(error).__name__


@contextlib.contextmanager
def _watched_folder() -> Iterator[Path]:
    """Yield a scratch folder, whose watchdog removes it and ends its Ray when the block or the driver ends."""
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    scratch = tempfile.mkdtemp(prefix="dlqa", dir=parent)
    # -P keeps the script's neighbours off its import path. Its own session keeps Ctrl-C from reaching it.
    with subprocess.Popen(
        [sys.executable, "-P", watchdog.__file__, scratch], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield Path(scratch)


def _init(scratch: Path, **options: Any) -> None:
    # Ray puts the working folder on its workers' import path, where a user's `analysis.py` would hide ours.
    # It also replaces the handler of SIGTERM with one that exits without a word.
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.chdir(scratch):
            ray.init(configure_logging=False, **options)
    except SystemExit as end:
        if end.code != signal.SIGTERM or not callable(handler):
            raise
        handler(signal.SIGTERM, None)
        raise
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _start_embedded(placement: Placement, scratch: Path) -> None:
    gpus = torch.cuda.device_count()
    if placement.gpu_share and not gpus:
        raise InputError("--gpu-share asks for a GPU, but PyTorch finds none on this machine.")
    size = {"num_cpus": local_workers(placement.workers), "num_gpus": gpus}
    os.environ[watchdog.MARK] = str(scratch)
    try:
        with ray_internals.without_api_server(), _deaf_to_sigterm():
            _init(
                scratch, address="local", include_dashboard=False, log_to_driver=False, _temp_dir=str(scratch), **size
            )
    finally:
        del os.environ[watchdog.MARK]


@contextlib.contextmanager
def _deaf_to_sigterm() -> Iterator[None]:
    """Block SIGTERM for the processes that are started inside.

    SLURM signals them too, and Ray ends a driver whose node goes first.
    """
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _join(address: str, scratch: Path) -> None:
    advice = "Run dlqa on a node of the cluster, with the head's HOST:PORT or `auto`."
    port = address.rpartition(":")[2]
    if address != "auto" and ("://" in address or not port.isdigit() or int(port) > 65_535):
        raise InputError(f"{address!r} is not the address of a Ray head. {advice}")
    try:
        found = ray_internals.remembered_address() if address == "auto" else address
        # Ray itself would go on trying for many minutes, also for a cluster that `auto` remembers but is gone.
        greet(found, _CONNECTION_SECONDS)
        _init(scratch, address=found, log_to_driver=True)  # for the autoscaler's messages
    except Exception as error:  # refused tokens, other versions of Ray and a missing local node all differ in type
        raise InputError(f"Cannot join the Ray cluster at {address}: {_in_brief(error)}. {advice}") from error
