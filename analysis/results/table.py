"""Prepare the long table for the questions, whether dlqa made it or someone else did."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.results.layout import KEY, MODEL_COLUMNS, TRAINING

Unit = Literal["model", "run"]

# Results are compared only within a block.
BLOCK = ["dataset", "model", "experiment", "variant"]
# With a block and a context, these name one trained model.
MODEL = ["setting", "replica"]

_DEFAULTS: dict[str, Any] = dict.fromkeys([*BLOCK, "context", "kind", "generator", "metric"], "")
_DEFAULTS |= {"setting": 0, "replica": 0, "run": 0, "status": "ok"}
_NUMBERED = ("setting", "replica", "run")
_ATTRIBUTE = "dlqa"

# Two conventions are also columns, since losing them would turn an answer round.
CONVENTION_COLUMNS = ["better", "control"]
UNUSABLE = ["diverged", "one_class", "chance"]
# Columns with such names number the rows of a file. They are neither methods nor measures.
ROW_NUMBERS = re.compile(
    r"(run|seed|fold|trial|rep|repeat|repetition|replica|setting|iteration|index|id|row)([ _]?(id|no|number))?", re.I
)


@dataclass(frozen=True)
class Conventions:
    """Conventions are the facts about a long table that its names and values do not tell.

    `load_results` puts them in the table's `attrs`, which filtering keeps, but `pd.concat` and CSV files may drop.
    """

    unit: Unit = "model"
    baseline: str = "baseline"
    # Contexts whose settings are only training seeds.
    seeds_only: list[str] = field(default_factory=lambda: ["baseline", "observed"])
    # Generators that are shown but not ranked.
    controls: list[str] = field(default_factory=list)
    # Each as [experiment, variant, metric, measure].
    lower_is_better: list[list[str]] = field(default_factory=list)
    # Whether a cell with a single run has no more because nothing in it is random.
    single_runs_are_exact: bool = False
    # For rows of dlqa's own that no longer say which direction is better.
    lacks_directions: bool = False

    def as_runs(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Repeat a single exact value, which a second run would give too, so that it can be ranked among runs."""
        return values.repeat(2) if self.single_runs_are_exact and len(values) == 1 else values

    @classmethod
    def of(cls, results: pd.DataFrame) -> "Conventions":
        """Return a table's conventions. Its columns `better` and `control` go before its `attrs`."""
        conventions = cls(**results.attrs.get(_ATTRIBUTE, {}))
        if "better" in results:
            names = results.reindex(columns=["experiment", "variant", "metric", "measure"])
            lower = names[(results["better"] == "lower").to_numpy()].drop_duplicates().astype("str").fillna("")
            conventions = replace(conventions, lower_is_better=lower.to_numpy().tolist())
        if {"control", "generator"} <= set(results):
            controls = results.loc[_is_true(results["control"]), "generator"].unique()
            conventions = replace(conventions, controls=sorted(map(str, controls)))
        is_told = _ATTRIBUTE in results.attrs or ("better" in results and results["better"].notna().all())
        return replace(conventions, lacks_directions=set(KEY) <= set(results) and not is_told)

    def attach_to(self, results: pd.DataFrame) -> pd.DataFrame:
        results.attrs[_ATTRIBUTE] = {key: each for key, each in asdict(self).items() if key != "lacks_directions"}
        return results

    def chosen_unit(self, unit: str | None) -> Unit:
        if unit not in (None, "model", "run"):
            raise ResultsError(f"unit must be 'model' or 'run', not {unit!r}.")
        return unit or self.unit  # type: ignore[return-value]

    def higher_is_better(self, names: dict[str, Any], measure: str, given: bool | None) -> bool:
        """Return `given`, or else the measure's direction in the experiment, variant and metric of `names`."""
        if given is not None:
            if not isinstance(given, bool | np.bool_):
                raise ResultsError(f"higher_is_better must be True or False, not {given!r}.")
            return given
        if [names["experiment"], names["variant"], names["metric"], measure] in self.lower_is_better:
            return False
        if self.lacks_directions:
            warnings.warn(
                f"These rows no longer say whether a higher {measure} is better, which is now assumed. Give "
                "`higher_is_better`, or keep the column `better` that `load_results` adds.",
                stacklevel=1,
            )
        return True


def warn_without_direction(results: pd.DataFrame, measure: str, given: bool | None) -> None:
    """Warn before a comparison of a measure that has no better direction, unless the caller has `given` one."""
    if given is None and {"better", "measure"} <= set(results):
        better = results["better"][results["measure"] == measure]
        if len(better) and (better == "neither").all():
            warnings.warn(
                f"These values of {measure} have no better direction, so higher ones are counted as better. Give "
                "`higher_is_better`, which is False for a detector's false alarms on the set `test`.",
                stacklevel=1,
            )


def _is_true(column: pd.Series) -> pd.Series:
    """Read a column of booleans, which may have come through a CSV file."""
    return column if column.dtype == bool else column.isin([True, "True"])


def as_long(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table in long form, with a default for each missing column that names a value.

    Without the columns `measure` and `value`, each other numeric column is a measure.
    """
    if not isinstance(table, pd.DataFrame):
        raise ResultsError(f"Expected a DataFrame, such as a study's `results.table`, not a {type(table).__name__}.")
    if not {"measure", "value"} <= set(table):
        names = [column for column in table if column in _DEFAULTS or column == "step"]
        measures = [
            name for name in table.drop(columns=names).select_dtypes("number") if not ROW_NUMBERS.fullmatch(str(name))
        ]
        if not measures:
            raise ResultsError("The table needs the columns `measure` and `value`, or a numeric column per measure.")
        long = table[names].iloc[np.tile(np.arange(len(table)), len(measures))].reset_index(drop=True)
        table = long.assign(measure=np.repeat(measures, len(table)), value=table[measures].to_numpy(float).ravel("F"))
    if not pd.api.types.is_numeric_dtype(table["value"]):
        raise ResultsError("The column `value` must hold numbers.")
    return table.assign(**{name: default for name, default in _DEFAULTS.items() if name not in table})


def is_among(column: pd.Series, names: Sequence[object]) -> pd.Series:
    """Do what `isin` does, but several times as fast for a categorical column."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.isin(names)
    by_code = np.append(column.cat.categories.isin(names), pd.isna(list(names)).any())  # a missing value's is -1
    return pd.Series(by_code[column.array.codes], column.index)


def is_usable(rows: pd.DataFrame) -> pd.Series:
    return ~is_among(rows["status"], UNUSABLE)


def without_false_alarms(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop those rows of one measure that have no better direction, where others of their experiment have one.

    Those are a detector's values on the data's own test split, which would dilute its values on outliers.
    """
    if not {"better", "experiment"} <= set(rows) or not (has_none := rows["better"] == "neither").any():
        return rows
    directed = rows.loc[is_among(rows["better"], ["higher", "lower"]), "experiment"].unique()
    return rows[~(has_none & is_among(rows["experiment"], list(directed)))]


def is_final_value(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows whose value is defined and is not a point on a curve."""
    is_finite = pd.Series(np.isfinite(rows["value"].to_numpy(float, na_value=np.nan)), rows.index)
    return is_finite & rows["step"].isna() if "step" in rows else is_finite


def observations(results: pd.DataFrame, measure: str, *, usable_only: bool) -> pd.DataFrame:
    """Return the defined final values of one measure. Names are categorical, in order of appearance."""
    table = as_long(results)
    rows = table if (is_own := table["measure"] == measure).all() else table[is_own]
    if rows.empty:
        present = ", ".join(map(str, table["measure"].unique())) or "none"
        raise ResultsError(f"The results have no measure {measure!r}. They have: {present}.")
    if set(KEY) <= set(results):
        require_unique(rows)
        _require_same_models(table)
        _require_one_meaning(rows)
    rows = without_false_alarms(rows)
    wanted = is_final_value(rows) & is_usable(rows) if usable_only else is_final_value(rows)
    rows = rows.loc[wanted, [*_DEFAULTS, "value", *(["experiment_id"] if "experiment_id" in rows else [])]]
    rows = rows.astype({"value": float})
    rows.attrs = {}
    for name in _DEFAULTS:
        if not isinstance(rows[name].dtype, pd.CategoricalDtype):
            filled = rows[name].fillna(0) if name in _NUMBERED else rows[name].astype("str").fillna("")
            rows[name] = filled if name in _NUMBERED else pd.Categorical(filled, filled.unique())
    return rows


def require_unique(rows: pd.DataFrame) -> None:
    """Refuse rows of dlqa's own that have the same key, since they would pass for further evidence."""
    if len(doubled := rows[rows.duplicated(KEY)]):
        raise ResultsError(
            f"{len(doubled):,} rows have the same names as others, such as {described(doubled.iloc[0])}. Join result "
            "folders with `dlqa.open_results`, which counts a row once, or give each study names of its own."
        )


def _require_same_models(table: pd.DataFrame) -> None:
    """Refuse a table that was joined from studies whose different models have the same names."""
    accuracies = table[(table["measure"] == "accuracy") & (table["kind"] == TRAINING)]
    require_unique(accuracies.drop_duplicates([*MODEL_COLUMNS, "value"]))


def _require_one_meaning(rows: pd.DataFrame) -> None:
    """Refuse rows from several studies in which one name stands for different models, or for different budgets."""
    for identity, names in (("model_id", MODEL_COLUMNS), ("experiment_id", ["dataset", "experiment", "variant"])):
        known = rows.reindex(columns=[*names, identity]).drop_duplicates().dropna(subset=identity)
        known = known[known[identity] != ""]
        if len(clashes := known[known.duplicated(names)]):
            raise ResultsError(
                f"These rows come from studies in which {described(clashes.iloc[0])} is not the same "
                f"{identity.removesuffix('_id')}. Give each study names of its own."
            )


def described(row: pd.Series) -> str:
    """Return the names that a row has, such as `dataset=adult, context=baseline, setting=0`."""
    return ", ".join(f"{name}={row[name]}" for name in KEY if name in row and pd.notna(row[name]) and row[name] != "")


def model_means(rows: pd.DataFrame, within: Sequence[str]) -> pd.DataFrame:
    """Return one row per trained model and combination of `within`, with the mean `value` of its cells' means."""
    by = [*within, *MODEL]
    cells = rows.groupby([*dict.fromkeys([*by, "generator", "metric"])])["value"].mean()
    return cells.groupby(by).mean().reset_index()


def each_group(rows: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield each group of rows, after a mapping of its values in the columns `by`."""
    for key, group in rows.groupby(list(by)):
        yield dict(zip(by, key, strict=True)), group


def answer(records: list[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Return a question's records as a DataFrame, which has its columns even when it has no rows."""
    return pd.DataFrame(records, columns=list(columns))


def plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn the categorical columns into text."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def swapped(frame: pd.DataFrame) -> pd.DataFrame:
    """Exchange the `generator` and `metric` columns, for an experiment in which the metrics are the rivals."""
    return frame.rename(columns={"generator": "metric", "metric": "generator"})


def without_repeats(frame: pd.DataFrame, wanted: pd.Series | None = None) -> pd.DataFrame:
    """Return the distinct rows among the wanted ones. It is quick where equal rows lie together, as a cell's do."""
    at = slice(None) if wanted is None else wanted.to_numpy()
    places = np.arange(len(frame), dtype=np.int32)[at]
    is_new = np.arange(len(places)) == 0
    for _, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = column.cat.codes.to_numpy()[at]
        else:
            values = (column.to_numpy() if column.dtype == np.int64 else pd.factorize(column)[0])[at]
        is_new[1:] |= values[1:] != values[:-1]
    return frame.iloc[places[is_new]].drop_duplicates()
