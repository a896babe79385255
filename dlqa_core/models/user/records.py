"""Servers and Hugging Face pipelines answer with a dict, or a list of dicts, for each row."""

from typing import Any

import pandas as pd


def from_records(outputs: Any) -> Any:
    """Return such records as predicted labels, or as a column for each class. Other outputs stay as they are."""
    if not isinstance(outputs, list) or not outputs:
        return outputs
    first = outputs[0]
    if isinstance(first, dict):
        return [each["label"] for each in outputs] if "label" in first else pd.DataFrame(outputs)
    if isinstance(first, list) and first and isinstance(first[0], dict) and first[0].keys() >= {"label", "score"}:
        if len(first) == 1:
            return [own[0]["label"] for own in outputs]
        return pd.DataFrame([{each["label"]: each["score"] for each in own} for own in outputs]).sort_index(axis=1)
    return outputs
