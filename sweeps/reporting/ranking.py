"""Give Scott-Knott ranks to the groups in anyone's results."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.questions.pooling import pooled_for_ranks
from analysis.questions.ranks import rank_groups
from analysis.results.archives import is_zipped_folder
from analysis.results.folder import load_results
from analysis.results.layout import CONFIRMATION, KEY, MODEL_COLUMNS, PROCEDURE_COLUMNS, SEARCH
from analysis.results.table import ROW_NUMBERS, is_usable, require_unique, without_false_alarms
from analysis.statistics import VARIANTS
from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.table_files import Format
from dlqa_core.data.table_files.spelling import fold
from sweeps.reporting.balancing import on_shared_blocks, warn_of_hidden_blocks, with_blocks_alike
from sweeps.reporting.reading import DATASET_COLUMNS, read_results

log = logging.getLogger(__name__)

MOST_GROUPS = 5000
_MOST_GAPS_NAMED = 5
_CELL = [*MODEL_COLUMNS, *PROCEDURE_COLUMNS]
# These number things that every group may meet, where the other row numbers only count repeats.
_SHARED_NUMBERS = ("fold", "setting", "id")


@dataclass(frozen=True)
class _Values:
    """The values to rank, with what else the file says about them."""

    # Each has a `value`, its `group`, its `part` under `within`, its `block`, and its `row` in the file.
    rows: pd.DataFrame
    # The columns that name a block.
    block_columns: list[str]
    # By `row`, what might name blocks too, under the words by which a message calls it.
    others: pd.DataFrame


def rank_file(
    file: Path,
    form: Format,
    *,
    by: Sequence[str],
    values: Sequence[str],
    within: Sequence[str],
    minimise: bool,
    variant: str,
) -> dict[str, pd.DataFrame]:
    """Return a table of ranks for each value of `within`, or one under the empty name."""
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    is_folder = file.is_dir() or is_zipped_folder(file)
    table = load_results(file) if is_folder else _read(file, form, [*by, *within], values)
    if not is_folder and set(KEY) <= set(table):
        require_unique(table)
    if "status" in table and "status" not in [*by, *within] and not is_usable(table).all():
        log.info("Left out %s rows of diverged, one-class and chance models.", f"{(~is_usable(table)).sum():,}")
        table = table[is_usable(table)]
    by, within = ([match_name("column", name, table.columns) for name in names] for names in (by, within))
    found = _from_long(table, by, values, within, minimise) if by else _from_wide(table, values, within)
    parts = {part: _ranked(part, own, found, minimise, variant) for part, own in found.rows.groupby("part", sort=False)}
    if not any(ranked["rank"].notna().any() for ranked in parts.values()):
        raise InputError("Nothing can be ranked: a group needs at least two values, on datasets that the others have.")

    return {part: ranked.rename_axis(" / ".join(by) or "column") for part, ranked in parts.items()}


def _read(file: Path, form: Format, naming: list[str], values: Sequence[str]) -> pd.DataFrame:
    """Read a file in which the `naming` columns, and those of datasets, hold names."""
    named, ranked = set(map(fold, naming)), set(map(fold, values))

    def holds_names(column: str) -> bool:
        return fold(column) not in ranked and (fold(column) in named or bool(DATASET_COLUMNS.fullmatch(column)))

    return read_results(file, form, [*naming, *values], holds_names)


def _from_long(table: pd.DataFrame, by: list[str], values: Sequence[str], within: list[str], minimise: bool) -> _Values:
    """Return the values of a table whose `by` columns name the groups."""
    if len(values) > 1:
        raise InputError("With --by, give one --value.")
    measures = table["measure"].dropna().unique().tolist() if {"measure", "value"} <= set(table) else []
    if values and values[0] in measures and values[0] not in table:
        table, column = table[table["measure"] == values[0]], "value"
        if len(kept := without_false_alarms(table)) < len(table):
            log.info("Left out %s values on the data's own test split, which are false alarms.", len(table) - len(kept))
            table = kept
    else:
        column = (
            match_name("column", values[0], table.columns, also=measures)
            if values
            else _only_value(table, [*by, *within])
        )
        if column == "value" and len(measures) > 1 and "measure" not in [*by, *within]:
            raise InputError(f"The values mix several measures. Give one as --value: {', '.join(map(str, measures))}.")
    if not minimise and "better" in table and len(table) and (table["better"] == "lower").all():
        log.warning("A lower value of this measure is better, but rank 1 is the highest. Did you mean --minimise?")
    rows = pd.DataFrame({"part": _names(table, within), "group": _names(table, by), "value": _numbers(table[column])})
    free = [name for name in table if name not in (*by, *within, column)]
    blocks = [name for name in free if DATASET_COLUMNS.fullmatch(name)]
    if {*_CELL, "run", "step"} <= set(table) and table["step"].isna().all():  # dlqa's own results
        rows = rows.assign(cell=table.groupby(_CELL, dropna=False).ngroup(), run=table["run"])
        blocks = [name for name in ("dataset", "model", "context") if name in free]
        if "context" not in [*by, *within] and {SEARCH, CONFIRMATION} <= set(table["context"]):
            log.warning("A search chose these models by their values. With --within context, see `confirmation`.")
    # A column that differs in every row only names the rows.
    blocks = [name for name in blocks if 1 < table[name].nunique(dropna=False) < len(table)]
    others = [name for name in free if name not in blocks and not _counts_repeats(name)]
    rows = rows.assign(block=_names(table, blocks), row=table.index)
    return _Values(_defined(rows), blocks, table[others].rename(columns="the column {!r}".format))


def _counts_repeats(column: str) -> bool:
    return bool(ROW_NUMBERS.fullmatch(column)) and column.lower() not in _SHARED_NUMBERS


def _only_value(table: pd.DataFrame, taken: list[str]) -> str:
    """Return the column to rank when the user named none, or refuse if there is not exactly one."""
    candidates = ["value"] if "value" in table else _numeric_columns(table, taken)
    if len(candidates) != 1:
        raise InputError(f"Name the column to rank with --value. The file has: {', '.join(table.columns)}.")
    return candidates[0]


def _from_wide(table: pd.DataFrame, values: Sequence[str], within: list[str]) -> _Values:
    """Return the values of a table that has one column for each group."""
    columns = [match_name("column", name, table.columns) for name in dict.fromkeys(values)] or _numeric_columns(
        table, within
    )
    others = [name for name in table if name not in (*columns, *within)]
    # Names that repeat down a column are the groups of a long file, whose numeric columns are not rivals.
    repeating = [name for name in others if table[name].dtype == "str" and table[name].duplicated().any()]
    if len(columns) < 2 or (repeating and not values):
        raise InputError(
            "For a long file, name the column of groups with --by and that of values with --value. For a wide one, "
            f"give --value once for each column to rank. The file has: {', '.join(table.columns)}."
        )
    if not values:
        left_out = f", and leaving out {', '.join(others)}" if others else ""
        log.info(
            "Ranking the columns %s%s. If one of them names the groups, give it as --by.", ", ".join(columns), left_out
        )
    # Without a column of datasets, a text that labels each row names one.
    labels = [name for name in others if table[name].dtype == "str" and table[name].is_unique]
    blocks = [name for name in others if DATASET_COLUMNS.fullmatch(name)] or labels[:1]
    shared = pd.DataFrame({"part": _names(table, within), "block": _names(table, blocks), "row": table.index})
    rows = pd.concat((shared.assign(group=name, value=_numbers(table[name])) for name in columns), ignore_index=True)
    return _Values(_defined(rows), blocks, table.index.to_frame(name="the set of rows"))


def _numeric_columns(table: pd.DataFrame, taken: list[str]) -> list[str]:
    return [name for name in table.select_dtypes("number") if name not in taken and not ROW_NUMBERS.fullmatch(name)]


def _names(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Name each row by its values in those columns, joined by slashes."""
    if not columns:
        return pd.Series("", table.index, "str")
    first, *others = (
        table[name]
        .map({value: spelling(value) for value in table[name].dropna().unique().tolist()})
        .astype("str")
        .fillna("(missing)")
        for name in columns
    )
    return first.str.cat(others, sep=" / ") if others else first


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if len(wrong := column[column.notna() & ~np.isfinite(numbers)]):
        raise InputError(f"Column {column.name!r} must hold finite numbers, but has {str(wrong.iloc[0])!r}.")
    return numbers


def _defined(rows: pd.DataFrame) -> pd.DataFrame:
    """Refuse too many groups, report missing values, and return the rows with their groups as categories."""
    if (groups := rows["group"].nunique()) > MOST_GROUPS:
        raise InputError(f"There are {groups:,} groups; the limit is {MOST_GROUPS:,}. Is --by the right column?")
    if missing := rows["value"].isna().sum():
        log.info("Left out %s missing values.", f"{missing:,}")
    return rows.astype({"group": pd.CategoricalDtype(rows["group"].unique())})


def _ranked(part: str, rows: pd.DataFrame, found: _Values, minimise: bool, variant: str) -> pd.DataFrame:
    """Return the median, mean, size and rank of each group in one part of the values, best first."""
    opening, defined = f"{part}: " if part else "", rows.dropna(subset="value")
    compared = pooled = on_shared_blocks(defined, found.block_columns, opening)
    if "cell" in rows and (pooled := pooled_for_ranks(compared, variant, ["group"], ["cell"])) is not compared:
        log.info("%sCells have unequal numbers of runs, and are made to count alike.", opening)
    pooled = with_blocks_alike(pooled, variant, found.block_columns, opening)
    groups = {name: own.to_numpy() for name, own in pooled.groupby("group")["value"]}
    ranks = rank_groups(groups, higher_is_better=not minimise, variant=variant)
    warn_of_hidden_blocks(pooled.reset_index(drop=True), found.others, ranks, minimise, opening)
    gaps, sizes = [name for name in rows["group"].cat.categories if name not in ranks], defined["group"].value_counts()
    if few := [name for name in gaps if sizes[name] < 2 or name in groups]:
        named = ", ".join(few[:_MOST_GAPS_NAMED]) + (", ..." if len(few) > _MOST_GAPS_NAMED else "")
        log.info("%sNo rank, for lack of two values: %s.", opening, named)
    table = pooled.groupby("group", observed=False)["value"].agg(["median", "mean"])
    table["size"] = compared.groupby("group", observed=False).size()
    table = table.set_axis(list(table.index)).loc[[*ranks, *gaps]]
    return table.assign(rank=pd.Series(ranks, dtype="Int64"))
