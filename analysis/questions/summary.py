"""Build the table that ends a run: which generator finds the most, under which context."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.questions.pooling import weighed_equally
from analysis.questions.ranks import rank_groups
from analysis.results.folder import ResultFolder
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS, TRAINING
from analysis.results.table import swapped

_BLOCK = ["dataset", "model", "experiment", "variant"]
_TREATMENT = ["context", "generator"]
_MODEL = ["setting", "replica"]
_ACCURACY_NOISE = 0.05
# Rates per query do not compare well if one rival spent more than this many times the queries of another.
UNEQUAL_QUERIES = 1.25


@dataclass(frozen=True)
class Summary:
    """A summary compares the contexts and generators of one dataset, model, experiment and variant.

    `table` has a row per context and generator. It holds the `rank` and `median` of the first of `measures`, the mean
    of each, the mean `accuracy`, how many of the `models` were `usable`, and whether it is a `control`.
    """

    names: dict[str, str]
    # The title of each measure, by its name.
    measures: dict[str, str]
    shares: frozenset[str]
    # Whether the first measure counts findings on equal terms, so that the best can be said to find the most.
    is_count: bool
    is_ranked: bool
    unit: str
    # What the column `generator` holds: generators or metrics.
    rival: str
    table: pd.DataFrame
    # What to know about the first measure.
    remarks: tuple[str, ...] = ()


def summarise(folder: ResultFolder, results: pd.DataFrame) -> Iterator[Summary]:
    """Yield a summary for each dataset, model, experiment and variant that has headline measures.

    Unusable models are left out: finding nothing in them would pass for fairness.
    """
    headlines = {measure for measures in folder.procedures["headline"] for measure in measures}
    is_wanted = results["measure"].isin([*headlines, "accuracy", "queries"]) & (results["status"] == "ok")
    results = results.loc[
        is_wanted & results["step"].isna() & results["value"].notna(),
        [*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "run", "measure", "value"],
    ]
    for key, procedures in folder.procedures.groupby(_BLOCK, sort=False):
        names = dict(zip(_BLOCK, key, strict=True))
        # Where metrics compete, each generator makes a contest of its own.
        is_split = folder.rivals(names["experiment"])[0] == "metric"
        for generator in procedures["generator"].unique() if is_split else [""]:
            if procedures.iloc[0]["headline"]:
                own = names | ({"generator": generator} if is_split else {})
                own_procedures = procedures[procedures["generator"] == generator] if is_split else procedures
                yield _summary(folder, results, own, own_procedures)


def _summary(folder: ResultFolder, usable: pd.DataFrame, names: dict[str, str], procedures: pd.DataFrame) -> Summary:
    rows, planned = _matching(usable, names), _matching(folder.cells, names)
    known = {each["name"] for each in procedures.iloc[0]["measures"]}
    measures = [name for name in procedures.iloc[0]["headline"] if name in known]
    # Cells may have been stored before a measure existed, or without it.
    remarks: tuple[str, ...] = ()
    if measures[0].startswith("natural"):
        queries = _means(rows, "queries", []).groupby("generator").mean()
        if (rows["measure"] == measures[0]).sum() < (rows["measure"] == measures[1]).sum():
            measures, remarks = measures[1:], ("Some runs have no measure of naturalness, so the raw count is ranked.",)
        elif queries.max() > UNEQUAL_QUERIES * queries.min():
            remarks = ("They spent unequal queries, which favours a short search. Budget in queries.",)
    about = {each["name"]: each for each in procedures.iloc[0]["measures"]}
    better = about[measures[0]]["better"]
    rival = folder.rivals(names["experiment"])[0]
    if rival == "metric":
        rows, planned, procedures = map(swapped, (rows, planned, procedures))
    planned = planned.drop_duplicates([*MODEL_COLUMNS, "generator"])
    table = planned.groupby(_TREATMENT).size().to_frame("models")
    for measure in measures:
        table[measure] = _means(rows, measure, _MODEL).groupby(_TREATMENT).mean()

    values = _means(rows, measures[0], _MODEL)
    # With one model per context there is nothing to compare but its runs.
    unit = folder.index["unit"] if (values.groupby(_TREATMENT).size() > 1).any() else "run"
    if unit == "run":
        runs = _means(rows, measures[0], [*_MODEL, "metric", "run"]).reset_index()
        values = weighed_equally(runs, _TREATMENT, [*_MODEL, "metric"]).set_index(_TREATMENT)["value"]
    controls = set(procedures.loc[procedures["control"], "generator"])
    groups = {
        treatment: group.to_numpy() for treatment, group in values.groupby(_TREATMENT) if treatment[1] not in controls
    }
    if unit == "run":
        groups = {treatment: folder.conventions.as_runs(group) for treatment, group in groups.items()}
    ranks = rank_groups(groups, higher_is_better=better != "lower") if better else {}
    table["rank"] = pd.array([ranks.get(treatment) for treatment in table.index], dtype="Int64")
    table["median"] = values.groupby(_TREATMENT).median()

    trainings = _matching(usable, {"dataset": names["dataset"], "model": names["model"], "kind": TRAINING})
    table = table.join(trainings.groupby("context")["value"].agg(accuracy="mean", usable="size")).reset_index()
    table = table.assign(control=table["generator"].isin(controls), usable=table["usable"].fillna(0).astype(int))
    # Other contexts change the labels or the recipe on purpose, so only here is a poor model a surprise.
    guessing = folder.manifest["datasets"][folder.index["datasets"][names["dataset"]]]["commoner_class_share"]
    is_poor = table["accuracy"] < guessing - _ACCURACY_NOISE
    table["below_guessing"] = is_poor & table["context"].isin(folder.conventions.seeds_only)
    table = table.sort_values(["median", "rank"], ascending=[better == "lower", True], ignore_index=True)
    shares = frozenset(measure for measure in measures if about[measure]["unit"] == "share")
    return Summary(
        names,
        {measure: about[measure]["title"] for measure in measures},
        shares,
        about[measures[0]]["unit"] == "count" and not (remarks and measures[0].startswith("natural")),
        bool(better),
        unit,
        rival,
        table,
        remarks,
    )


def _matching(frame: pd.DataFrame, values: dict[str, str]) -> pd.DataFrame:
    is_matching = np.logical_and.reduce([frame[column] == value for column, value in values.items()])
    return frame if is_matching.all() else frame[is_matching]


def _means(rows: pd.DataFrame, measure: str, within: list[str]) -> pd.Series:
    """Average a measure by context, generator and `within`. Each cell counts once, however many runs it has."""
    by, own = [*_TREATMENT, *within], rows[rows["measure"] == measure]
    return own.groupby([*dict.fromkeys([*by, "metric"])])["value"].mean().groupby(by).mean()
