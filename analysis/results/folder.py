"""Read a result folder into DataFrames.

Stored rows are keyed by identity: which model, which procedure, which run. The index says what the
current study calls those. So renaming costs nothing, and results of an earlier study never mix in.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from analysis.errors import ResultsError
from analysis.results.archives import is_zipped_folder, unzipped
from analysis.results.cells import IDS, CellLookup
from analysis.results.landscape import SAMPLES
from analysis.results.layout import (
    MODEL_COLUMNS,
    PROCEDURE_COLUMNS,
    TRAINING,
    Layout,
    read_json,
    read_lines,
    read_stops,
)
from analysis.results.long_table import LongTableReader
from analysis.results.parts import StoredRuns, footers_of, read_files, warn_of_damage
from analysis.results.searches import StoredSearch
from analysis.results.table import Conventions, plain_text


class ResultFolder:
    """A `ResultFolder` reads a study's results as they were when it was opened, even while the study adds to them."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.layout = Layout(unzipped(self.path, self) if is_zipped_folder(self.path) else self.path.absolute())
        self.manifest = self.layout.read_manifest()
        self.index = read_json(self.layout.index)
        self.searches = [StoredSearch.read(self.layout, each) for each in self.index.get("searches", [])]
        # A search lists its own models and procedures as it goes.
        for key in ("models", "procedures"):
            self.index[key] += [each for search in self.searches for each in search.record[key]]
        self._stops = read_stops(self.layout)
        self._parts = self.layout.parts()

    @cached_property
    def models(self) -> pd.DataFrame:
        return pd.DataFrame(self.index["models"], columns=["model_id", *MODEL_COLUMNS])

    @cached_property
    def procedures(self) -> pd.DataFrame:
        """Return one row per dataset, model and procedure, with its `runs` and `measures`."""
        return pd.DataFrame(self.index["procedures"])

    @property
    def members(self) -> list["ResultFolder"]:
        """Return the folders on disk that these results come from."""
        return [self]

    @cached_property
    def study_text(self) -> str:
        """Return the study file with every default filled in, or empty text if it is gone."""
        return self.layout.study.read_text(encoding="utf-8") if self.layout.study.exists() else ""

    @cached_property
    def experiments(self) -> dict[str, dict[str, Any]]:
        """Return each experiment's entry in the study file by its alias, with every value as text."""
        try:
            entries = yaml.load(self.study_text or "experiments: []", yaml.BaseLoader)["experiments"]
            return {each["alias"]: each for each in entries}
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise ResultsError(f"{self.layout.study} is damaged. Running the study again rewrites it.") from error

    def rivals(self, experiment: str) -> list[str]:
        """Return which of "generator" and "metric" compete in an experiment, the main one first."""
        own = (each for each in self.index["procedures"] if each["experiment"] == experiment)
        return list(next(own).get("rivals", ["generator"]))

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Return every cell of the study in its order, trainings included. Text columns are categorical."""
        models = in_order(self.models[["model_id", *MODEL_COLUMNS]])
        procedures = in_order(self.procedures[["procedure_id", *PROCEDURE_COLUMNS, "runs"]])
        pairs = self._pairs().sort_values(["left", "right"], kind="stable")
        sides = models.iloc[pairs["left"]], procedures.iloc[pairs["right"]]
        cells = pd.concat([side.reset_index(drop=True) for side in sides], axis=1)
        runs = pairs["runs"].to_numpy(np.int64)
        if rule := self.index.get("stopping_rule"):
            ids = zip(*(cells[name].tolist() for name in IDS), runs, strict=True)
            runs = np.array([min(most, self._stops.get((rule, *cell), most)) for *cell, most in ids], np.int64)
        return cells.assign(runs=runs)

    def _pairs(self) -> pd.DataFrame:
        """Return the position of each cell's model (`left`) and procedure (`right`), and the most `runs` it gets."""
        crossed = self.procedures[self.procedures["kind"] == TRAINING] if self.searches else self.procedures
        pairs = pd.merge(
            self.models[["dataset", "model"]].reset_index(names="left"),
            crossed[["dataset", "model", "runs"]].reset_index(names="right"),
        )[["left", "right", "runs"]]
        listed, first_model, first_procedure = [], 0, len(crossed)
        for record in (each.record for each in self.searches):
            places = {each["model_id"]: place for place, each in enumerate(record["models"], first_model)}
            listed += [(places[model_id], first_procedure + place, runs) for model_id, place, runs in record["cells"]]
            first_model, first_procedure = first_model + len(places), first_procedure + len(record["procedures"])
        return pd.concat([pairs, pd.DataFrame(listed, columns=pairs.columns, dtype="int64")])

    @cached_property
    def results(self) -> pd.DataFrame:
        """Return the long table, with text columns categorical to save memory."""
        reader = LongTableReader(self._lookup, self.index["procedures"], self._parts, self._sample_files(SAMPLES))
        return self.conventions.attach_to(reader.read(self.conventions.controls))

    @cached_property
    def _lookup(self) -> CellLookup:
        return CellLookup(self.cells)

    @cached_property
    def conventions(self) -> Conventions:
        contexts, procedures = self.index["contexts"], self.index["procedures"]
        lower_is_better = {
            (each["experiment"], each["variant"], each["metric"], measure["name"])
            for each in procedures
            for measure in each["measures"]
            if measure["better"] == "lower"
        }
        return Conventions(
            unit=self.index["unit"],
            baseline=next((each["context"] for each in contexts if each["name"] == "baseline"), "baseline"),
            seeds_only=[each["context"] for each in contexts if each["seeds_only"]],
            controls=sorted({each["generator"] for each in procedures if each["control"]}),
            lower_is_better=sorted(map(list, lower_is_better)),
            single_runs_are_exact=any(each["runs"] > 1 for each in procedures),
        )

    def _sample_files(self, name: str) -> list[Path]:
        # Samples are written first, so those with no rows yet belong to work that is not finished.
        present = {path.name for path in self.layout.samples(name).glob("*.parquet")}
        return [self.layout.samples(name) / part.name for part in self._parts if part.name in present]

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Return the cells that failed in the latest run, each with its `cause`."""
        return self._labelled(self._failure_records)[[*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "cause"]]

    @cached_property
    def _failure_lines(self) -> list[dict[str, Any]]:
        return list(read_lines(self.layout.failures, "cells", "cause"))

    @property
    def crashes(self) -> list[str]:
        """Return the cause of each crash of a worker in the latest run, whether or not its work was then done."""
        return [each["cause"] for each in self._failure_lines if not each["cells"]]

    @cached_property
    def _failure_records(self) -> pd.DataFrame:
        causes = [(*cell, 0, each["cause"]) for each in self._failure_lines for cell in each["cells"]]
        records = pd.DataFrame(causes, columns=[*IDS, "run", "cause"]).astype({"run": int})
        return records.drop_duplicates(IDS)

    @cached_property
    def progress(self) -> pd.DataFrame:
        """Return `cells`, with whether each is `done` or `failed`, and the `status` of a model that is trained."""
        stored = StoredRuns()
        for part, footer in footers_of(self.layout, self._parts):
            if footer is None:
                warn_of_damage(part)
            else:
                stored.note(footer)
        models, procedures, runs = (self.cells[name].tolist() for name in (*IDS, "runs"))
        return self.cells.assign(
            done=np.array(list(map(stored.has_first, models, procedures, runs)), bool),
            failed=np.isin(np.arange(len(self.cells)), self._lookup.match(self._failure_records)[0]),
            status=pd.array([stored.statuses.get(each, "") for each in models], "str"),
        )

    def samples(self, name: str, keep: Callable[[pd.DataFrame], pd.Series] | None = None) -> pd.DataFrame:
        """Return a table that cells stored beside their rows, such as `pairs`. It is empty if there is none.

        Where all would not fit in memory, `keep` sees only each record's labels, and says which to read.
        """
        files = self._sample_files(name)
        if keep:
            owners = [(path, read_files([path], [], [*IDS, "status", "run"])) for path in files]
            known = [table.to_pandas().assign(file=path) for path, table in owners if table is not None]
            labelled = self._labelled(pd.concat(known)) if known else pd.DataFrame()
            files = list(labelled.loc[keep(labelled), "file"].unique()) if len(labelled) else []
            labelled = self._samples_in(files)
            return labelled[keep(labelled)] if files else labelled
        return self._samples_in(files)

    def _samples_in(self, files: list[Path]) -> pd.DataFrame:
        records = read_files(files, [*IDS, "status"])
        if records is None:
            return pd.DataFrame(columns=["model_id", *MODEL_COLUMNS, *PROCEDURE_COLUMNS, "status", "run"])
        return self._labelled(records.to_pandas()).drop(columns="procedure_id")

    def _labelled(self, stored: pd.DataFrame) -> pd.DataFrame:
        """Return the stored records that belong to the study, under its names and in its order."""
        cell, record = self._lookup.match(stored)
        labels = self.cells.drop(columns="runs").iloc[cell]
        records = stored.drop(columns=IDS).iloc[record]
        return pd.concat([labels.reset_index(drop=True), records.reset_index(drop=True)], axis=1)


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the text columns categorical, in order of appearance, which is the order of the study file."""
    text = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: pd.Categorical(text[name], text[name].dropna().unique()) for name in text})


def load_results(directory: str | Path) -> pd.DataFrame:
    """Return the long table of a result folder: one row per model, cell, run, step and measure.

    It holds what has been computed so far, so it also works while the study runs.
    """
    return plain_text(ResultFolder(directory).results)
