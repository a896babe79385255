"""What is tested and how: data, contexts, models, generators, metrics and experiments.

A plain PyTorch library. It needs neither Ray nor Optuna.
"""

from dlqa_core.data.image_loading import load_images
from dlqa_core.data.images import Images
from dlqa_core.data.loading import load_dataset
from dlqa_core.data.table import Table
from dlqa_core.errors import InputError

__all__ = ["Images", "InputError", "Table", "load_dataset", "load_images"]
