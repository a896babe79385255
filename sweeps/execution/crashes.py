"""Tell from a dead worker's last output why it died."""

import re
from pathlib import Path

from sweeps.scheduling.retries import Death

_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
}
# How `faulthandler` begins the stack of a crash, and that of a cell which was ended at its time limit.
_DUMP = re.compile(r"Fatal Python error: (?P<error>.*)|Timeout \([\d:.]+\)!")
_BROKEN_GPU = re.compile(r"BrokenGpu: (.*)")
_FRAME = re.compile(r'File "(.*)", line (\d+) in (\S+)')
_LONGEST_CAUSE = 300


def death_of(output: str, ray_error: str) -> Death:
    """Return the death of a worker that had this last output, and of which Ray reported `ray_error`."""
    if dump := _DUMP.search(output):
        stack = output[dump.start() :]
        frames = _FRAME.findall(stack)
        # A worker runs the user's files from a folder with this name.
        frame = next((each for each in frames if "dlqa-code" in each[0]), frames[0] if frames else None)
        where = f" at {Path(frame[0]).name}:{frame[1]}, in {frame[2]}" if frame else ""
        if error := dump["error"]:
            what = f"{_SIGNALS[error]} ({error.lower()})" if error in _SIGNALS else error
            return Death(f"it crashed with {what}{where}", "crash", stack)
        return Death(f"it was stuck{where}, in native code or behind a bare `except`", "time limit", stack)
    if "ThreadLeftRunning" in ray_error:
        return Death("a method was interrupted, and left a thread running", "interrupted", ray_error)
    if broken := _BROKEN_GPU.search(ray_error):
        return Death(broken[1], "crash", ray_error)
    text = " ".join(ray_error.split())
    if "node has died" in text or "node died" in text:
        return Death("its node was lost", "outside")
    if "running low on memory" in text:
        return Death("Ray killed it, as its node ran low on memory", traceback=ray_error)
    if "connection error" in text or "unavailable" in text:
        cause = "it was killed (SIGKILL or SIGTERM), as when memory runs out, or it called os._exit"
        return Death(cause, traceback=output or ray_error)
    _, marker, detail = text.partition("Worker exit detail: ")
    return Death(detail[:_LONGEST_CAUSE] if marker else text[-_LONGEST_CAUSE:], traceback=ray_error)
