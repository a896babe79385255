"""An audit returns an `Audit` for a table, and an `ImageAudit` for images."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Audit:
    """An audit holds what `audit` found. docs/audit.md describes each field."""

    rows: int
    discriminated_rows: int
    discriminated_percent: float
    input_space_percent: float
    input_space_interval: tuple[float, float]
    input_space_draws: int
    idis: int
    accuracy: float | None
    ignores_sensitive: bool
    missing_values: dict[str, int]
    notes: list[str]
    generators: pd.DataFrame
    groups: pd.DataFrame
    rules: pd.DataFrame
    pairs: pd.DataFrame
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ImageAudit:
    """An image audit holds what `audit_images` found. docs/audit-images.md describes each field."""

    inputs: int
    epsilon: float
    bounds: tuple[float, float]
    accuracy: float
    robust_accuracy: float
    robust_interval: tuple[float, float]
    notes: list[str]
    attacks: pd.DataFrame
    curve: pd.DataFrame
    failures: dict[str, NDArray[Any]]
    doubts: list[str] = field(default_factory=list)
