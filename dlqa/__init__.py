"""dlqa tests deep-learning models under many training contexts, and says which conclusions hold.

This module only passes on names from the packages `sweeps` and `dlqa_core`, and loads each on demand.
"""

import importlib
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlqa_core import InputError
    from dlqa_core.extend import (
        CellIndex,
        CellMask,
        Context,
        Generator,
        Metric,
        Mitigation,
        Split,
        Undefined,
        balanced,
        check_method,
    )
    from sweeps import audit, audit_images
    from sweeps.interface.one_model import enhance, prioritise, select
    from sweeps.interface.results import Results, compare_methods, open_results, rank_methods
    from sweeps.interface.studies import Plan, plan, run

__all__ = [
    "CellIndex",
    "CellMask",
    "Context",
    "Generator",
    "InputError",
    "Metric",
    "Mitigation",
    "Plan",
    "Results",
    "Split",
    "Undefined",
    "audit",
    "audit_images",
    "balanced",
    "check_method",
    "compare_methods",
    "enhance",
    "open_results",
    "plan",
    "prioritise",
    "rank_methods",
    "run",
    "select",
]

_HOMES = {
    "dlqa_core": ("InputError",),
    "sweeps": ("audit", "audit_images"),
    "sweeps.interface.one_model": ("enhance", "prioritise", "select"),
    "sweeps.interface.results": ("Results", "compare_methods", "open_results", "rank_methods"),
    "sweeps.interface.studies": ("Plan", "plan", "run"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dlqa' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), "dlqa_core.extend")
    # In a notebook, importing Optuna asks for ipywidgets, for a bar that dlqa never shows.
    warnings.filterwarnings("ignore", "IProgress not found")
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return __all__
