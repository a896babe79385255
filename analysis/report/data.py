"""A report is written from evidence: a result folder, or anyone's table."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.questions.blocks import block_counts, is_balanced
from analysis.report.content import Answer, Lead, Section
from analysis.results.folder import ResultFolder
from analysis.results.layout import CONFIRMATION, MODEL_COLUMNS, PROCEDURE_COLUMNS, TRAINING
from analysis.results.table import (
    ROW_NUMBERS,
    Conventions,
    as_long,
    is_among,
    is_final_value,
    is_usable,
    plain_text,
    without_false_alarms,
    without_repeats,
)

log = logging.getLogger(__name__)

_MOST_MEASURES = 12
# It has a scale of its own under each metric, so it is never a headline.
_BY_METRIC = "adequacy"


@dataclass(frozen=True)
class Topic:
    """A topic is one measure of one experiment, on which contexts and methods are compared."""

    experiment: str
    measure: str
    title: str
    # Whether it is its experiment's first measure.
    is_headline: bool
    rows: pd.DataFrame

    @property
    def name(self) -> str:
        return f"{self.experiment}-{self.measure}"


@dataclass(frozen=True)
class ReportData:
    """Evidence is the long table that a report describes, with the result folder that it came from, if any."""

    name: str
    results: pd.DataFrame
    folder: ResultFolder | None = None

    @classmethod
    def of_folder(cls, folder: ResultFolder) -> "ReportData":
        """Take the evidence from a result folder.

        A search chose its trials by their values, so only its confirmed models are evidence for anything else.
        """
        results = folder.results
        if folder.searches:
            searched = {each["experiment"] for search in folder.searches for each in search.about["objectives"]}
            is_other = ~results["experiment"].isin(searched - {TRAINING})
            results = results[(results["context"] == CONFIRMATION) & is_other]
        return cls(folder.index["name"], results, folder)

    @classmethod
    def of_table(cls, name: str, table: pd.DataFrame) -> "ReportData":
        """Take the evidence from anyone's table, or raise `ResultsError` if it has nothing to compare."""
        report_data = cls(name, as_long(table))
        if not {"context", "generator", "metric"} & set(table):
            raise ResultsError(
                "A report compares the values of a column called context, generator or metric. Rename one so, or use "
                f"`dlqa rank`. The file has: {', '.join(table.columns)}."
            )
        if not report_data.is_defined.any():
            raise ResultsError("The file has no final values: each is missing, infinite, or has a `step`.")
        if ignored := [
            each
            for each in table
            if each not in report_data.results and each not in set(report_data.results["measure"])
        ]:
            log.info("Ignoring the columns %s. Rows that differ only in them count as runs.", ", ".join(ignored))
            _warn_of_unequal_cover(table, ignored)
        return report_data

    @cached_property
    def conventions(self) -> Conventions:
        return Conventions.of(self.results)

    @cached_property
    def is_defined(self) -> pd.Series:
        """Mark the rows that hold a defined final value."""
        return is_final_value(self.results)

    def defined(self, **wanted: str | Iterable[str]) -> pd.DataFrame:
        """Return the rows with a defined final value that have one of the wanted names in each of those columns.

        A large study has millions of rows, so only those that are asked for are copied.
        """
        is_wanted = self.is_defined
        for column, names in wanted.items():
            names = [names] if isinstance(names, str) else list(names)
            is_wanted = is_wanted & is_among(self.results[column], [*names, np.nan] if "" in names else names)
        # A folder's own rows cannot clash, so the questions need not check them.
        checked = ["step", "note", "model_id"] if self.folder else []
        return self.results.drop(columns=checked, errors="ignore")[is_wanted]

    @cached_property
    def defined_cells(self) -> pd.DataFrame:
        """Return the names and the status of each cell that has a defined final value."""
        names = self.results[[*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "status"]]
        return without_repeats(names, self.is_defined)

    @cached_property
    def topics(self) -> list[Topic]:
        """Return a topic for each ranked measure of each experiment that has values for it."""
        ranked = self._ranked_measures()
        topics = []
        for experiment, titles in ranked.items():
            for position, (measure, title) in enumerate(titles.items()):
                rows = without_false_alarms(self.defined(experiment=experiment, measure=measure))
                if len(rows):
                    title = f"{title} in {experiment}" if len(ranked) > 1 else title
                    topics.append(Topic(experiment, measure, title, position == 0 and measure != _BY_METRIC, rows))
        return topics

    @cached_property
    def headlines(self) -> list[Topic]:
        """Return the topic that answers first for each experiment. Retraining is judged by a fresh search."""
        chosen = [each for each in self.topics if each.is_headline or each.measure == "adaptive_quality"]
        return list({each.experiment: each for each in chosen}.values())

    @cached_property
    def series_names(self) -> list[str]:
        """Return the names that keep one look in all figures: the methods that compete, and then the others."""
        rivals = [name for each in self.headlines for name in each.rows[self.rival(each.experiment)].unique()]
        others = [name for column in ("generator", "metric", "context") for name in self.defined_cells[column].unique()]
        return [str(name) for name in (*rivals, *others) if name]

    def labelled(self, label: str, experiment: str) -> str:
        """Add the experiment's alias to a label or a title, where the report answers for several."""
        return f"{label} ({experiment})" if len(self.headlines) > 1 else label

    def experiments(
        self, kind: str, title: str, measures: Sequence[str] = ()
    ) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """Yield the alias, title and defined rows of each experiment of a kind, with all measures or only those given.

        Where there are several, the alias is added to the title.
        """
        if "step" in self.results:
            is_wanted = (self.results["kind"] == kind) & self.results["value"].notna()
            if measures:
                is_wanted &= is_among(self.results["measure"], measures)
            rows = self.results[is_wanted]
            has_several = rows["experiment"].nunique() > 1
            for experiment, own in rows.groupby("experiment") if has_several else _whole(rows):
                yield str(experiment), f"{title} ({experiment})" if has_several else title, own

    @cached_property
    def directions(self) -> dict[str, str]:
        """Return "higher" or "lower" for each measure whose better direction is the same throughout."""
        if "better" not in self.results:
            return {topic.measure: "higher" for topic in self.topics}
        known = plain_text(self.results[["measure", "better"]].drop_duplicates()).query("better in ('higher', 'lower')")
        return dict(known.drop_duplicates("measure", keep=False).to_numpy())

    def rival(self, experiment: str) -> Literal["generator", "metric"]:
        """Return which methods compete in an experiment: the first kind of which it has several."""
        rows = self.defined_cells[self.defined_cells["experiment"].fillna("") == experiment]
        kinds = self.folder.rivals(experiment) if self.folder else ["generator", "metric"]
        return "metric" if next((each for each in kinds if have_met(rows, each)), kinds[0]) == "metric" else "generator"

    def reference_context(self, rows: pd.DataFrame) -> str:
        """Return the context that the others of these rows are compared with."""
        present = list(rows["context"].unique())
        return next(
            each for each in (self.conventions.baseline, *self.conventions.seeds_only, *present) if each in present
        )

    def unranked_generators(self, experiment: str, measure: str) -> set[str]:
        """Return the generators under which a measure has no better direction."""
        procedures = self.folder.index["procedures"] if self.folder else []
        return {
            each["generator"]
            for each in procedures
            if each["experiment"] == experiment
            and any(own["name"] == measure and not own["better"] for own in each["measures"])
        }

    def _ranked_measures(self) -> dict[str, dict[str, str]]:
        """Return the titles of the measures to rank, by experiment and measure.

        A table cannot say which measures matter, so its first few are taken.
        """
        ranked: dict[str, dict[str, str]] = {}
        if self.folder:
            for procedure in self.folder.index["procedures"]:
                for measure in filter(lambda each: each["ranked"], procedure["measures"]):
                    ranked.setdefault(procedure["experiment"], {})[measure["name"]] = measure["title"]
        else:
            pairs = plain_text(self.defined()[["experiment", "measure"]].drop_duplicates()).fillna("")
            pairs = pairs.sort_values("measure", key=lambda names: names == _BY_METRIC, kind="stable")
            for experiment, measure in pairs[pairs["measure"] != "seconds"].head(_MOST_MEASURES).to_numpy():
                ranked.setdefault(experiment, {})[measure] = measure
        return ranked


def _whole(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return one experiment's rows as their only group, which `groupby` would copy."""
    return [(rows["experiment"].iloc[0], rows)] if rows["experiment"].notna().any() else []


def have_met(rows: pd.DataFrame, rival: str) -> bool:
    """Return whether two generators, or two metrics, were run on the same dataset and model."""
    return bool(rows.groupby(["dataset", "model"], dropna=False)[rival].nunique().max() > 1)


def _warn_of_unequal_cover(table: pd.DataFrame, ignored: list[str]) -> None:
    """Warn of each ignored column that could name datasets, and over which the rivals' values are spread unequally."""
    rows = table.dropna(subset=["value"] if "value" in table else list(table.select_dtypes("number")))
    rivals = rows.groupby([name for name in ("context", "generator", "metric") if name in rows], dropna=False).ngroup()
    for name in ignored:
        could_be_blocks = not ROW_NUMBERS.fullmatch(name) and 1 < rows[name].nunique() <= len(rows) / 2
        if could_be_blocks and not is_balanced(block_counts(rivals, rows[name].astype("str").fillna(""))):
            log.warning("The column %s is covered unequally. If it names datasets, call it `dataset`.", name)


def build_section(
    name: str,
    title: str,
    method: str,
    rows: pd.DataFrame,
    answer: Callable[[bool], Answer],
    *,
    about: str = "methods",
    leads: Iterable[Lead] = (),
) -> Section:
    """Build a section from `answer(usable_only)`, which is asked again with all models if `rows` has unusable ones."""
    usable = is_usable(rows)
    main = answer(True) if usable.any() else Answer(["No usable model has results."])
    place = (str(rows["experiment"].iloc[0]), about) if rows["experiment"].nunique() == 1 else None
    return Section(name, title, method, main, None if usable.all() else answer(False), list(leads), place)
