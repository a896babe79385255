"""A search as a result folder records it, and what it found."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.results.layout import CONFIRMATION, FINALS, HISTORY, POINT, WINNER, Layout, read_json
from analysis.results.wording import counted, listed
from analysis.statistics.pareto import dominators

log = logging.getLogger(__name__)

_LISTS = ("trials", FINALS, CONFIRMATION, "models", "procedures", "cells")
_STATES = {
    "complete": "ran to the end",
    "stopped": "stopped early as hopeless",
    "inaccurate": "fell short in accuracy",
    "one_class": "predicted one class",
    "diverged": "diverged",
    "undefined": "had no value",
    "failed": "failed",
}


@dataclass(frozen=True)
class StoredSearch:
    """`about` is its entry in the index, and `record` what it has done so far."""

    about: dict[str, Any]
    record: dict[str, Any]

    @classmethod
    def read(cls, layout: Layout, about: dict[str, Any]) -> Self:
        path = layout.search_record(about["search_id"])
        try:
            return cls(about, read_json(path))
        except ResultsError:
            if path.exists():
                log.warning("%s is damaged, so its search is left out. `dlqa run` writes it again.", path)
            return cls(about, {"finished": False} | {key: [] for key in _LISTS})

    @property
    def name(self) -> str:
        return self.about["name"]

    @property
    def titles(self) -> list[str]:
        return [each["title"] for each in self.about["objectives"]]

    @property
    def signs(self) -> list[int]:
        return [1 if each["direction"] == "maximise" else -1 for each in self.about["objectives"]]

    @property
    def is_trade_off(self) -> bool:
        return len(self.titles) > 1

    @property
    def study_files(self) -> dict[int, str]:
        """The name of the file of each confirmed trial."""
        numbers = [each["trial"] for each in self.record[CONFIRMATION]]
        return {number: POINT.format(number) if self.is_trade_off else WINNER for number in numbers}

    @property
    def files(self) -> list[str]:
        return [*self.study_files.values(), HISTORY]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Those that have ended, with a column for each objective."""
        ended = [each for each in self.record["trials"] if each["state"]]
        columns = ["trial", "state", "setting", "model_id", *dict.fromkeys(["accuracy", *self.titles])]
        rows = [each | dict(zip(self.titles, each["values"], strict=False)) for each in ended]
        return pd.DataFrame(rows, [each["trial"] for each in ended], columns).astype(dict.fromkeys(columns[4:], float))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return pd.DataFrame(
            [self.record["trials"][each]["parameters"] for each in self.trials.index], self.trials.index
        )

    @cached_property
    def front(self) -> pd.DataFrame:
        """The complete trials that no other beats on every objective."""
        complete = self.trials[self.trials["state"] == "complete"].drop_duplicates(["model_id", *self.titles])
        gains = complete[self.titles].to_numpy(float) * self.signs
        return complete[dominators(gains, gains) == 0].sort_values(self.titles[0], ascending=self.signs[0] < 0)

    def fresh(self, stage: str) -> pd.DataFrame:
        """Each trial that was trained again: what it seemed to give, and what its fresh models gave."""
        rows = []
        for each in self.record[stage]:
            row = {"trial": each["trial"], "fresh models": each["models"], "that count": each["counted"]}
            for at, title in enumerate(self.titles):
                row[f"{title} in the search"] = self.trials.loc[each["trial"], title]
                row[title], row[f"{title} ±"] = (each[key][at] if each[key] else None for key in ("values", "margins"))
            rows.append(row | {"accuracy": each["accuracy"]})
        return pd.DataFrame(rows).fillna(np.nan)

    @property
    def settings(self) -> pd.DataFrame:
        """A column for each confirmed trial, with its setting and its methods."""
        columns = {
            f"trial {each['trial']}": {
                key: _number(value) if type(value) is float else str(value) for key, value in each["parameters"].items()
            }
            for each in self.record[CONFIRMATION]
        }
        return pd.DataFrame(columns).fillna("").reset_index(names="parameter")

    def findings(self) -> Iterator[str]:
        if not self.record["finished"]:
            planned = counted(self.about["trials"], "trial")
            yield f"The search is not finished: {len(self.trials):,} of {planned} have ended."
        elif not self.record[CONFIRMATION]:
            yield self._nothing_usable()
        elif self.is_trade_off:
            yield self._trade_off()
        else:
            (winner,) = self.record[CONFIRMATION]
            yield self._claim(winner) if self.about["objectives"][0]["rivals"] else self._extreme(winner)
            yield from self._luck(winner)
        if len(self.trials):
            counts = self.trials["state"].value_counts()
            states = listed(f"{counts[state]:,} {words}" for state, words in _STATES.items() if state in counts)
            models = counted(self.trials["model_id"].nunique(), "model")
            yield f"Of {counted(len(self.trials), 'trial')} on {models}, {states}."

    @property
    def _among(self) -> str:
        least = self.about["min_accuracy"]
        return f" among models with an accuracy of at least {least:g}" if least else ""

    def _nothing_usable(self) -> str:
        best = self.trials.loc[self.trials["state"] == "inaccurate", "accuracy"].max()
        advice = "" if np.isnan(best) else f" The best accuracy below `min_accuracy` was {best:.3f}."
        return f"No trial gave a value{self._among}, so the search found nothing.{advice}"

    def _figure(self, fresh: dict[str, Any], at: int = 0) -> str:
        mean, margin = fresh["values"][at], fresh["margins"][at]
        interval = (
            "no interval" if margin is None else f"95% interval {_number(mean - margin)} to {_number(mean + margin)}"
        )
        return f"{_number(mean)} ({interval})"

    def _extreme(self, winner: dict[str, Any]) -> str:
        opening = f"The {'highest' if self.signs[0] > 0 else 'lowest'} {self.titles[0]} found{self._among}"
        if not winner["values"]:
            return f"{opening} is that of trial {winner['trial']}, but it was not confirmed."
        return f"{opening} is {self._figure(winner)}, with the setting of trial {winner['trial']}."

    def _claim(self, winner: dict[str, Any]) -> str:
        higher, lower = self.about["objectives"][0]["rivals"]
        claim, trial = f"the claim that {higher} is above {lower}", f"the setting of trial {winner['trial']}"
        none = f"No counter-example to {claim} was found within {counted(len(self.trials), 'trial')}{self._among}"
        if not winner["values"]:
            return f"{none}."
        figure, (mean,), (margin,) = self._figure(winner), winner["values"], winner["margins"]
        if margin is not None and mean + margin < 0:
            return (
                f"A counter-example to {claim} was found{self._among}. With {trial}, the {self.titles[0]} is {figure}."
            )
        return f"{none}. The nearest is {trial}, where the {self.titles[0]} is {figure}."

    def _luck(self, winner: dict[str, Any]) -> Iterator[str]:
        value = self.trials.loc[winner["trial"], self.titles[0]]
        seemed = f"In the search itself, where luck plays a part, it gave {_number(value)}."
        if winner["models"] == 1:
            yield f"That figure is from fresh runs. {seemed}"
        elif winner["counted"] == winner["models"]:
            accuracy = f"whose mean accuracy is {winner['accuracy']:.3f}"
            yield f"That figure is from {winner['models']} freshly trained models, {accuracy}. {seemed}"
        else:
            yield (
                f"Of {winner['models']} models freshly trained with it, {winner['counted']} count: the others were "
                f"unusable, fell short in accuracy or had no value. {seemed}"
            )

    def _trade_off(self) -> str:
        confirmed = [each for each in self.record[CONFIRMATION] if each["values"]]
        opening = f"The Pareto front of {listed(self.titles)}{self._among} has {counted(len(self.front), 'point')}."
        ends = [
            f"trial {each['trial']} gives "
            + listed(f"{title} {self._figure(each, at)}" for at, title in enumerate(self.titles))
            for each in confirmed[:: max(1, len(confirmed) - 1)]
        ]
        return f"{opening} On fresh seeds, {listed(ends, '; ')}." if ends else f"{opening} None was confirmed."


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
