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

    # The reasons why dlqa cannot vouch for the figures. It is empty if there are none.
    doubts: list[str] = field(default_factory=list)
    # What the audit says nothing about.
    not_tested: list[str] = field(default_factory=list)
    # Each gate's `limit`, `value` and `sentence`, and whether it `passed`.
    gates: list[GateOutcome] = field(default_factory=list)
    # The date, seed, versions and command, and for a table its data, model, label and positive class. It has the
    # `sha256` of the data, the terms, the model, and any file whose name stands in the model's Python file. A model
    # that is passed as an object has no hash.
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool | None:
        """Return whether every gate passed, or None if none was set."""
        return all(each.passed for each in self.gates) if self.gates else None


@dataclass(frozen=True)
class Audit(_AnyAudit):
    """An audit holds what `audit` found in a model of tables.

    `pairs.csv` joins `pairs` and `pair_origins`, which the JSON leaves out. Up to 100,000 real pairs come first, and
    then the generated ones, with the implausible last. If the data has a column named like one that dlqa adds, the
    added one begins with `dlqa_`. Text that a spreadsheet would run as a formula has a leading apostrophe, and an exact
    `pairs.parquet` is then written too.
    """

    # The number of real rows.
    rows: int
    # How many of the tested rows are discriminated against.
    discriminated_rows: int
    # The same, in percent.
    discriminated_percent: float
    # The percentage of uniform draws from the coded inputs that are discriminatory.
    input_space_percent: float | None
    # Its 95% Wilson interval.
    input_space_interval: tuple[float, float] | None
    # The number of those draws.
    input_space_draws: int
    # The distinct individual discriminatory instances (IDIs) that the generators find together.
    idis: int
    # The accuracy over all rows.
    accuracy: float | None
    # Whether no output moved with any sensitive column.
    ignores_sensitive: bool
    # The count of missing values in each column that has any.
    missing_values: dict[str, int]
    # What dlqa found and assumed in reading the data and the model.
    notes: list[str]
    # What each generator finds at the same budget. Generators use only values that are in the data.
    generators: pd.DataFrame
    # The main rates side by side, for each combination of groups and for all rows.
    groups: pd.DataFrame
    # Up to five regions, of up to three conditions, where real rows are at least twice as affected as the rest.
    rules: pd.DataFrame
    # Two consecutive rows for each discriminated pair, under the model's columns, `pair` and `prediction`.
    pairs: pd.DataFrame
    # A row for each `pair`. Its `source` is `real` or `generated`. `source_row` is the position in your table, from 0,
    # of the real row or the nearest one. `distance` counts the columns in which it differs from that row, apart from
    # the sensitive ones, with numbers compared by their bins. It is `plausible` if that is no further than 95% of the
    # real rows are from their own nearest.
    pair_origins: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The sensitive columns.
    sensitive: list[str] = field(default_factory=list)
    # The sensitive columns that the model did not get.
    withheld: list[str] = field(default_factory=list)
    # The real rows that the flip test covers. A text with none of the terms is not covered.
    tested_rows: int = 0
    # The rows that were sent to your model, in all calls.
    queries: int | None = None
    # The IDIs that differ from each other in at least three columns. This and the next three are as in the `fairness`
    # experiment, for all generators together. `generators` has them for each. They are null for over 50,000 IDIs.
    separated_idis: int | None = None
    # The IDIs that are also near the training rows, which here are a random 70% of your table.
    natural_idis: int | None = None
    # The median distance from a separated IDI to the nearest of those rows.
    distance_to_data: float | None = None
    # The queries that generators spent before their first check.
    setup_queries: int | None = None
    # For a model that returns a number, how far that may move between twins.
    tolerance: float | None = None
    # Under a tolerance, how far apart the outputs for a row and its twins lie on average.
    mean_change: float | None = None
    # How far apart they lie at most.
    largest_change: float | None = None
    # The highest selection rate less the lowest. This and the next three are as Fairlearn defines them. Each is the
    # worst value over the sensitive columns and their intersections, and the gates use them.
    demographic_parity_difference: float | None = None
    # The lowest selection rate over the highest.
    demographic_parity_ratio: float | None = None
    # The highest true positive rate less the lowest.
    equal_opportunity_difference: float | None = None
    # The wider of that gap and the gap in false positive rate.
    equalized_odds_difference: float | None = None
    # A row for each `measure` and each column or intersection (`by`). It has the `value`, the interval from `low` to
    # `high`, the `lowest` and `highest` group by that `rate`, the groups that are `too_small`, and a `note`.
    group_gaps: pd.DataFrame = field(default_factory=pd.DataFrame)
    # A row for each `group` and `rate`, with its `rows`, `value` and interval, and whether it is `too_small`.
    group_rates: pd.DataFrame = field(default_factory=pd.DataFrame)
    # A row for each `column` that carries a gap, with the strongest first.
    proxies: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class ImageAudit(_AnyAudit):
    """An image audit holds what `audit_images` found.

    The JSON leaves out `failures`. A failure is familiar if the detector finds it no stranger than 95% of the real
    images. Where there are too few images to tell, a note says so, and `familiar_failures` and `is_familiar` are left
    out.
    """

    # The number of images that were tried.
    inputs: int
    # The largest change of a pixel, as a share of its range.
    epsilon: float
    # The model's values of black and white.
    bounds: tuple[float, float]
    # The share of the images that the model gets right.
    accuracy: float
    # The share that also withstands every attack.
    robust_accuracy: float
    # Its 95% Wilson interval.
    robust_interval: tuple[float, float]
    # The doubts, and all that dlqa assumed in reading the images and the model.
    notes: list[str]
    # A row for each attack, with its `robust_accuracy`, `failures`, `familiar_failures` and `queries`. The figure of an
    # attack on what others left includes theirs.
    attacks: pd.DataFrame
    # The robust accuracy at 0, a quarter, half, one and two times `epsilon`. Away from `epsilon` only one quick attack
    # runs, so those points are looser bounds.
    curve: pd.DataFrame
    # The arrays of `failures.npz`. They are the failing `images` and the `seeds` that they were made from, both within
    # `bounds`, with their `labels`, `predictions`, `sources` (file names or row numbers), `attacks`, `class_names` and
    # `is_familiar`.
    failures: dict[str, NDArray[Any]]
