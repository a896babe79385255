"""The `sweeps` package takes a study file through a plan and Ray to a result folder.

It also offers the audits of one model, which need no sweep.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.single_model.auditing import audit
    from sweeps.single_model.image_auditing import audit_images
    from sweeps.single_model.results import Audit, ImageAudit

__all__ = ["Audit", "ImageAudit", "audit", "audit_images"]


def __getattr__(name: str) -> Any:
    # On demand, so that the light commands never import PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    from sweeps.single_model import auditing, image_auditing

    return getattr(auditing, name, None) or getattr(image_auditing, name)
