"""An estimator of scikit-learn, XGBoost or LightGBM knows its own columns, and gets just those, in its own order."""

from typing import Any

import pandas as pd

from dlqa_core.data.names import match_name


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
    return frame[given].set_axis(wanted, axis=1)


def _feature_names(model: Any) -> list[str]:
    if hasattr(model, "feature_names_in_"):
        names = list(map(str, model.feature_names_in_))
    elif type(model).__name__ != "Booster":
        return []
    else:
        names = model.feature_name() if hasattr(model, "feature_name") else getattr(model, "feature_names", None) or []
    # LightGBM makes these up for an array.
    return [] if names == [f"Column_{at}" for at in range(len(names))] else names
