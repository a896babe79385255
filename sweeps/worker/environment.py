"""Describe the software and hardware of this process, for the manifest."""

import functools
import os
import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from dlqa_core.base.errors import InputError

_LIBRARIES = ("dlqa", "torch", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow", "ray", "optuna")


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


@functools.cache
def describe_environment(device: torch.device) -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {library: _version(library) for library in _LIBRARIES},
        "code": own_code(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
    }


def code_finder() -> Callable[[], str]:
    """Return a function that names the installed dlqa. Being nested, it is sent whole to a node that may have none."""

    def installed_code() -> str:
        import hashlib
        from importlib import metadata, util
        from pathlib import Path

        content = hashlib.sha256()
        try:
            for package in ("dlqa_core", "sweeps"):
                root = Path(util.find_spec(package).origin).parent  # type: ignore[arg-type,union-attr]
                for path in sorted(root.rglob("*.py")):
                    content.update(path.read_bytes())
        except (AttributeError, TypeError):
            return "no dlqa"
        versions = [each.version for each in metadata.distributions(name="dlqa")] or ["uninstalled"]
        return f"dlqa {versions[0]} (code {content.hexdigest()[:8]})"

    return installed_code


@functools.cache
def own_code() -> str:
    """Return the version of this process's dlqa, with a hash of its source."""
    return code_finder()()


def require_same_code(host: str, code: str) -> None:
    """Refuse a node whose dlqa differs from the driver's.

    Between releases the version stays the same, so the source itself is compared too.
    """
    if code != own_code():
        raise InputError(
            f"The node {host} has {code}, but the driver has {own_code()}. Install the same on every node."
        )
