"""The monitor tells the driver how the workers on one node are, and passes on what they print.

It watches from outside their processes, so that a worker deep in native code is not taken for a dead one. Each worker
keeps its state and its output in two files of the node's folder. This module imports no PyTorch, and so starts quickly.
"""

import contextlib
import faulthandler
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

_MOST_OUTPUT_PER_BEAT = 1 << 20
_NOT_RUNNING = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


class Heartbeat(NamedTuple):
    """A heartbeat describes one worker. `is_running` is None until its process has begun."""

    is_running: bool | None
    # While it waits for the driver or for data, the megabytes that are on their way.
    awaited_megabytes: float | None
    output: bytes
    # How much of its output has now been read.
    offset: int


class WorkerFiles:
    """These files are the worker's side of the monitor. All its output, and the stack of a crash, go into one."""

    def __init__(self, folder: str, number: int) -> None:
        self._state, process = Path(folder, f"{number}.json"), psutil.Process()
        self._process = {"pid": process.pid, "created": process.create_time()}
        with Path(folder, f"{number}.log").open("ab") as file:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
        faulthandler.disable()  # so that it goes before Ray's own handlers
        faulthandler.enable(2, all_threads=False)
        self.note(0)

    def note(self, awaited_megabytes: float | None) -> None:
        """Record that the worker waits for a transfer of that size or, with None, that it works."""
        partial = self._state.with_suffix(".partial")
        partial.write_text(json.dumps(self._process | {"awaited_megabytes": awaited_megabytes}))
        partial.replace(self._state)


class NodeMonitor:
    """A node's monitor keeps nothing but its folder, so another can take its place."""

    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder or tempfile.mkdtemp(prefix="dlqa-workers"))
        self._folder.mkdir(exist_ok=True)

    def beat(self, offsets: Mapping[int, int]) -> tuple[str, dict[int, Heartbeat]]:
        """Return the folder, and the heartbeat of each worker with its output from that offset on."""
        return str(self._folder), {number: self._of(number, offset) for number, offset in offsets.items()}

    def end(self, number: int, offset: int) -> Heartbeat:
        """Kill a worker if it is still there, and return its last heartbeat."""
        last = self._of(number, offset)
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            self._process(number)[0].kill()
        for path in self._folder.glob(f"{number}.*"):
            path.unlink(missing_ok=True)
        return last

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _process(self, number: int) -> tuple[psutil.Process, float | None]:
        state = json.loads((self._folder / f"{number}.json").read_text())
        process = psutil.Process(state["pid"])
        if abs(process.create_time() - state["created"]) > 2:  # another process has its id by now
            raise psutil.NoSuchProcess(process.pid)
        return process, state["awaited_megabytes"]

    def _of(self, number: int, offset: int) -> Heartbeat:
        is_running, awaited, output = None, None, b""
        try:
            process, awaited = self._process(number)
            is_running = process.status() not in _NOT_RUNNING
        except psutil.Error:
            is_running = False
        except (OSError, ValueError):
            pass
        with contextlib.suppress(OSError), (self._folder / f"{number}.log").open("rb") as file:
            first = max(offset, file.seek(0, os.SEEK_END) - _MOST_OUTPUT_PER_BEAT)
            file.seek(first)
            output = (b"\n[%d bytes are left out]\n" % (first - offset) if first > offset else b"") + file.read(
                _MOST_OUTPUT_PER_BEAT
            )
            offset = file.tell()
        return Heartbeat(is_running, awaited, output, offset)
