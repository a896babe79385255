"""A model may return several arrays at once, such as `(features, logits)`. Each is a part of its outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

# A position in a tuple, or a name. None stands for the whole of the outputs.
Part = int | str | None


def output_parts(outputs: Any, rows: int) -> dict[Part, Any]:
    """Return the parts that have an entry for each of the rows. One array is the only part, under None."""
    parts: dict[Part, Any] = {}
    if isinstance(outputs, Mapping):
        parts = dict(outputs)
    elif hasattr(outputs, "_fields"):
        parts = outputs._asdict()
    elif isinstance(outputs, tuple | list) and (len(outputs) != rows or _has_a_batch(outputs)):
        parts = dict(enumerate(outputs))
    elif hasattr(outputs, "logits") and not isinstance(outputs, pd.DataFrame | pd.Series):
        parts = {"logits": outputs.logits}
    arrays = {key: each for key, each in parts.items() if tuple(getattr(each, "shape", ()))[:1] == (rows,)}
    return arrays or {None: outputs}


def _has_a_batch(outputs: Sequence[Any]) -> bool:
    """Return whether any entry is too large to be one row's outputs."""
    return any(len(getattr(each, "shape", ())) > 1 and each.shape[0] > 1 for each in outputs)


def output_part(outputs: Any, part: Part) -> Any:
    if part is None:
        return outputs
    if isinstance(part, int) or isinstance(outputs, Mapping):
        return outputs[part]
    return getattr(outputs, part)
