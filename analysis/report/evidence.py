"""What a report is written from: a result folder, or anyone's table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from analysis.folder import ResultFolder
from analysis.report.content import Answer, Section
from analysis.table import Conventions, as_long, plain_text

_MOST_MEASURES = 12


@dataclass(frozen=True)
class Topic:
    """One measure of one experiment, on which contexts and methods are compared."""

    experiment: str
    measure: str
    title: str
    # The first of its experiment.
    is_headline: bool
    rows: pd.DataFrame

    @property
    def name(self) -> str:
        return f"{self.experiment}-{self.measure}"


@dataclass(frozen=True)
class Evidence:
    name: str
    results: pd.DataFrame
    folder: ResultFolder | None = None

    @classmethod
    def of_folder(cls, folder: ResultFolder) -> "Evidence":
        return cls(folder.index["name"], folder.results, folder)

    @classmethod
    def of_table(cls, name: str, table: pd.DataFrame) -> "Evidence":
        return cls(name, as_long(table))

    @property
    def conventions(self) -> Conventions:
        return Conventions.of(self.results)

    @cached_property
    def defined(self) -> pd.DataFrame:
        return self.results.dropna(subset="value")

    @cached_property
    def topics(self) -> list[Topic]:
        ranked = self._ranked_measures()
        topics = []
        for experiment, titles in ranked.items():
            of_experiment = self.defined["experiment"].fillna("") == experiment
            for position, (measure, title) in enumerate(titles.items()):
                rows = self.defined[of_experiment & (self.defined["measure"] == measure)]
                if len(rows):
                    title = f"{title} in {experiment}" if len(ranked) > 1 else title
                    topics.append(Topic(experiment, measure, title, position == 0, rows))
        return topics

    def _ranked_measures(self) -> dict[str, dict[str, str]]:
        """Their titles, by experiment. A table cannot say which matter, so its first few are taken."""
        ranked: dict[str, dict[str, str]] = {}
        if self.folder:
            for procedure in self.folder.index["procedures"]:
                for measure in filter(lambda each: each["ranked"], procedure["measures"]):
                    ranked.setdefault(procedure["experiment"], {})[measure["name"]] = measure["title"]
        else:
            pairs = plain_text(self.defined[["experiment", "measure"]].drop_duplicates()).fillna("")
            for experiment, measure in pairs[pairs["measure"] != "seconds"].head(_MOST_MEASURES).to_numpy():
                ranked.setdefault(experiment, {})[measure] = measure
        return ranked


def both_ways(
    name: str, title: str, method: str, rows: pd.DataFrame, answer: Callable[[bool], Answer], *, leads: bool = True
) -> Section:
    """A section from `answer(usable_only)`. It is asked again with all models, if `rows` has unusable ones."""
    usable = rows["status"] == "ok"
    main = answer(True) if usable.any() else Answer(blocks=["No usable model has results."])
    return Section(name, title, method, main, None if usable.all() else answer(False), leads)
