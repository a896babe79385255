"""The core library defines what is tested and how: data, contexts, models, generators, metrics and experiments.

It is a plain PyTorch library, and needs neither Ray nor Optuna.
"""

from typing import TYPE_CHECKING, Any

from dlqa_core.base.errors import InputError
from dlqa_core.data.image_loading import load_images
from dlqa_core.data.images import Images
from dlqa_core.data.loading import load_dataset
from dlqa_core.data.table import Table

if TYPE_CHECKING:
    from dlqa_core.generators.mutators.replay import replay

__all__ = ["Images", "InputError", "Table", "load_dataset", "load_images", "replay"]


def __getattr__(name: str) -> Any:
    # On demand, so that reading data never imports PyTorch.
    if name != "replay":
        raise AttributeError(f"module 'dlqa_core' has no attribute {name!r}")
    from dlqa_core.generators.mutators.replay import replay

    return replay
