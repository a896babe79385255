"""Where and when: from a study file, through a plan and Ray, to a result folder. Also `audit`, which needs no sweep."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.auditing import Audit, audit

__all__ = ["Audit", "audit"]


def __getattr__(name: str) -> Any:
    # On demand, so that the light commands never import PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    from sweeps import auditing

    return getattr(auditing, name)
