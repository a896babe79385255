"""Read a search from a result folder, and put what it found into words."""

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
    "chance": "were no better than chance",
    "diverged": "diverged",
    "undefined": "had no value",
    "failed": "failed",
}


@dataclass(frozen=True)
class StoredSearch:
    """A stored search is what a result folder knows about one search.

    `about` is its entry in the index, and `record` is what it has done so far.
    """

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
        """Return 1 for each objective that is maximised, and -1 for each that is minimised."""
        return [1 if each["direction"] == "maximise" else -1 for each in self.about["objectives"]]

    @property
    def is_trade_off(self) -> bool:
        return len(self.titles) > 1

    @property
    def study_files(self) -> dict[int, str]:
        """Return the name of each confirmed trial's study file, by trial number."""
        numbers = [each["trial"] for each in self.record[CONFIRMATION]]
        return {number: POINT.format(number) if self.is_trade_off else WINNER for number in numbers}

    @property
    def files(self) -> list[str]:
        return [*self.study_files.values(), HISTORY]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Return the trials that have ended, with a column for each objective."""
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
        """Return the Pareto front: the complete trials that no other dominates."""
        complete = self.trials[self.trials["state"] == "complete"].drop_duplicates(["model_id", *self.titles])
        gains = complete[self.titles].to_numpy(float) * self.signs
        return complete[dominators(gains, gains) == 0].sort_values(self.titles[0], ascending=self.signs[0] < 0)

    def fresh(self, stage: str) -> pd.DataFrame:
        """Return each trial that `stage` trained again, with its values in the search and on fresh models."""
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
        """Return a table with a column for each confirmed trial, which holds its setting and its methods."""
        columns = {
            f"trial {each['trial']}": {
                key: _number(value) if type(value) is float else str(value) for key, value in each["parameters"].items()
            }
            for each in self.record[CONFIRMATION]
        }
        return pd.DataFrame(columns).fillna("").reset_index(names="parameter")

    def findings(self) -> Iterator[str]:
        """Yield sentences that say what the search found and how its trials ended."""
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
            yield from self._confirmation_note(winner)
        if len(self.trials):
            counts = self.trials["state"].value_counts()
            states = listed(f"{counts[state]:,} {words}" for state, words in _STATES.items() if state in counts)
            models = counted(self.trials["model_id"].nunique(), "model")
            yield f"Of {counted(len(self.trials), 'trial')} on {models}, {states}."

    @property
    def _accuracy_clause(self) -> str:
        least = self.about["min_accuracy"]
        return f" among models with an accuracy of at least {least:g}" if least else ""

    def _nothing_usable(self) -> str:
        best = self.trials.loc[self.trials["state"] == "inaccurate", "accuracy"].max()
        advice = "" if np.isnan(best) else f"; the best accuracy below `min_accuracy` was {best:.3f}"
        return f"No trial gave a value{self._accuracy_clause}, so the search found nothing{advice}."

    def _with_interval(self, fresh: dict[str, Any], at: int = 0) -> str:
        mean, margin = fresh["values"][at], fresh["margins"][at]
        interval = (
            "no interval" if margin is None else f"95% interval {_number(mean - margin)} to {_number(mean + margin)}"
        )
        return f"{_number(mean)} ({interval}; {counted(fresh['counted'], 'model')})"

    def _extreme(self, winner: dict[str, Any]) -> str:
        """Describe the highest or lowest value that was found."""
        opening = f"The {'highest' if self.signs[0] > 0 else 'lowest'} {self.titles[0]} found{self._accuracy_clause}"
        if not winner["values"]:
            return f"{opening} is that of trial {winner['trial']}, but it was not confirmed."
        return f"{opening} is {self._with_interval(winner)}, with the setting of trial {winner['trial']}."

    def _claim(self, winner: dict[str, Any]) -> str:
        """Say whether the winner refutes the claim that one rival is above another."""
        higher, lower = self.about["objectives"][0]["rivals"]
        claim, trial = f"the claim that {higher} is above {lower}", f"the setting of trial {winner['trial']}"
        among = self._accuracy_clause
        none = f"No counter-example to {claim} was found within {counted(len(self.trials), 'trial')}{among}"
        if not winner["values"]:
            return f"{none}."
        figure, (mean,), (margin,) = self._with_interval(winner), winner["values"], winner["margins"]
        if margin is not None and mean + margin < 0:
            return f"A counter-example to {claim} was found{among}: with {trial}, the {self.titles[0]} is {figure}."
        return f"{none}; the nearest is {trial}, where the {self.titles[0]} is {figure}."

    def _confirmation_note(self, winner: dict[str, Any]) -> Iterator[str]:
        """Say where the winner's figure comes from, and what the winner gave in the search itself."""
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
        """Describe the Pareto front by its size and its first and last confirmed trials."""
        confirmed = [each for each in self.record[CONFIRMATION] if each["values"]]
        opening = (
            f"The Pareto front of {listed(self.titles)}{self._accuracy_clause} has {counted(len(self.front), 'point')}"
        )
        ends = [
            f"trial {each['trial']} gives "
            + listed(f"{title} {self._with_interval(each, at)}" for at, title in enumerate(self.titles))
            for each in confirmed[:: max(1, len(confirmed) - 1)]
        ]
        return f"{opening}; on fresh seeds, {listed(ends, '; ')}." if ends else f"{opening}, and none was confirmed."


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
