"""An audit returns an `Audit` for a table, and an `ImageAudit` for images."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class GateOutcome:
    """An outcome says whether the `gate`, named as its argument, passed. `value` is None if it was not measured."""

    gate: str
    limit: float
    value: float | None
    passed: bool
    sentence: str


@dataclass(frozen=True, kw_only=True)
class _AnyAudit:
    """Every audit says how far it can be trusted, how its gates ended, and what it was run on."""

    doubts: list[str] = field(default_factory=list)
    not_tested: list[str] = field(default_factory=list)
    gates: list[GateOutcome] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool | None:
        """Return whether every gate passed, or None if none was set."""
        return all(each.passed for each in self.gates) if self.gates else None


@dataclass(frozen=True)
class Audit(_AnyAudit):
    """An audit holds what `audit` found. docs/reference/audit-results.md describes each field."""

    rows: int
    discriminated_rows: int
    discriminated_percent: float
    input_space_percent: float | None
    input_space_interval: tuple[float, float] | None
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
    pair_origins: pd.DataFrame = field(default_factory=pd.DataFrame)
    sensitive: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    tested_rows: int = 0
    queries: int | None = None
    separated_idis: int | None = None
    natural_idis: int | None = None
    distance_to_data: float | None = None
    setup_queries: int | None = None
    tolerance: float | None = None
    mean_change: float | None = None
    largest_change: float | None = None
    demographic_parity_difference: float | None = None
    demographic_parity_ratio: float | None = None
    equal_opportunity_difference: float | None = None
    equalized_odds_difference: float | None = None
    group_gaps: pd.DataFrame = field(default_factory=pd.DataFrame)
    group_rates: pd.DataFrame = field(default_factory=pd.DataFrame)
    proxies: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class ImageAudit(_AnyAudit):
    """An image audit holds what `audit_images` found. docs/reference/audit-results.md describes each field."""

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
