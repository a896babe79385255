"""An estimator of scikit-learn, XGBoost or LightGBM knows its own columns, and gets just those, in its own order."""

from typing import Any

import pandas as pd

from dlqa_core.data.names import match_name
from dlqa_core.models.user.onnx_models import OnnxModel


def with_own_columns(model: Any, frame: pd.DataFrame) -> Any:
    """Return the columns that the model was trained on, or an array if it was trained on one."""
    wanted = _feature_names(model)
    if not wanted:
        return frame.to_numpy() if hasattr(model, "n_features_in_") else frame
    names = dict(zip(map(str, frame.columns), frame.columns, strict=True))
    # LightGBM puts an underscore for each space.
    respelt = {name.replace(" ", "_"): own for name, own in names.items()} | names
    given = [
        respelt[name] if name in respelt else names[match_name("column that the model needs:", name, names)]
        for name in wanted
    ]
    own = frame[given].set_axis(wanted, axis=1)
    return own.astype({wanted[at]: "category" for at in _categories(model)})


def takes_columns_by_position(model: Any) -> bool:
    """Return whether the model is known to take a bare array, so that nothing checks the order of its columns."""
    if isinstance(model, OnnxModel):
        return model.takes_one_array
    return not _feature_names(model) and (hasattr(model, "n_features_in_") or type(model).__name__ == "Booster")


def _categories(model: Any) -> list[int]:
    """Return the positions of the columns that a booster was given as pandas categories."""
    booster = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
    if getattr(booster, "pandas_categorical", None):
        return list(booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ())
    kinds = getattr(booster, "feature_types", None) if type(booster).__name__ == "Booster" else None
    return [at for at, kind in enumerate(kinds or ()) if kind == "c"]


def _feature_names(model: Any) -> list[str]:
    if hasattr(model, "feature_names_in_"):
        names = list(map(str, model.feature_names_in_))
    elif type(model).__name__ != "Booster":
        return []
    else:
        names = model.feature_name() if hasattr(model, "feature_name") else getattr(model, "feature_names", None) or []
    # LightGBM makes these up for an array.
    return [] if names == [f"Column_{at}" for at in range(len(names))] else names
