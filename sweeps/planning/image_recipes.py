"""Refuse the options of a recipe that a dataset of images does not allow."""

from collections.abc import Sequence
from typing import Any

from dlqa_core.base.errors import InputError, at
from dlqa_core.data.images import Images
from dlqa_core.models.augmentation import flips
from dlqa_core.models.early_stopping import hold_out
from dlqa_core.models.for_images import ImageArchitecture
from dlqa_core.models.space import Choices
from sweeps.planning.grid import Grid, PlannedModel


def check_image_recipes(grid: Grid, models: Sequence[PlannedModel]) -> None:
    """Raise `InputError` if the model's space, or a setting of `models`, asks for what the images rule out."""
    if not isinstance(grid.data, Images) or not isinstance(grid.model.architecture, ImageArchitecture):
        return
    if grid.dataset.task.get("rotate") and any(map(flips, _values("augmentation", grid, models))):
        raise InputError(
            f"A flip reverses the angle that is to be predicted in {grid.dataset.alias}. Use `crop`.",
            *("hyperparameters", "augmentation"),
        )
    if any(_values("patience", grid, models)):
        with at("hyperparameters", "patience"):
            hold_out(grid.data.train, "")


def _values(name: str, grid: Grid, models: Sequence[PlannedModel]) -> list[Any]:
    """Return the values that the settings give a hyperparameter, and its choices or the top of its range."""
    changes = (each.context.context.recipe_changes(each.setting) for each in models)
    values = [each[name] for each in changes if name in each]
    if (dimension := grid.model.space.dimensions.get(name)) is None:
        return values
    return [*values, *(dimension.values if isinstance(dimension, Choices) else [dimension.high])]
