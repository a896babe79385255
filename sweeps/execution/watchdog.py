"""The watchdog is a script that ends an embedded Ray and removes its folder, however the driver has gone.

Some of Ray's own processes would outlive a killed driver by a minute. The driver holds this script's standard input
open, so reading it ends exactly when the driver does.
"""

import contextlib
import shutil
import signal
import sys
from pathlib import Path

import psutil

# Set to the folder's path in the environment of that Ray's processes, and of no others.
MARK = "DLQA_EMBEDDED_RAY"
_MOST_PASSES = 5


def _marked(folder: str) -> set[psutil.Process]:
    """Return the processes of the Ray that uses this folder, with their children."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            # Taking a title such as `ray::DashboardAgent` wipes the environment that others can see.
            is_retitled = process.name().startswith("ray::") and Path(process.cwd()).is_relative_to(
                Path(folder).resolve()
            )
            if is_retitled or process.environ().get(MARK) == folder:
                found |= {process, *process.children(recursive=True)}
    return found


def main(folder: str) -> None:
    # A batch system signals every process of a job, but this one must outlast the driver.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
    # Again until none is left, as one may have been starting another.
    for _ in range(_MOST_PASSES):
        if not (processes := _marked(folder)):
            break
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
