"""Read a result folder into DataFrames.

Stored rows are keyed by identity: which model, which procedure, which run. The index says what the
current study calls those. So renaming costs nothing, and results of an earlier study never mix in.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.results import landscape
from analysis.results.archives import is_zipped_folder, unzipped
from analysis.results.layout import (
    COLUMNS,
    MODEL_COLUMNS,
    PROCEDURE_COLUMNS,
    ROW_SCHEMA,
    TRAINING,
    Layout,
    read_json,
    read_lines,
    read_stops,
)
from analysis.results.searches import StoredSearch
from analysis.results.table import Conventions, plain_text

log = logging.getLogger(__name__)

_IDS = ["model_id", "procedure_id"]
_TEXT_COLUMNS = [field.name for field in ROW_SCHEMA if field.type == pa.string()]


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
            ids = zip(*(cells[name].tolist() for name in _IDS), runs, strict=True)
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
        stored = pa.concat_tables([self._rows, *self._derived()]).to_pandas()
        # With no notes at all, the column would have no type, and be exported as such.
        stored["note"] = stored["note"].cat.set_categories(stored["note"].cat.categories.astype("str"))
        rows = self._labelled(stored)[[*COLUMNS, "model_id", "procedure_id"]].astype({"run": "int64", "step": "Int64"})
        return self.conventions.attach_to(self._with_conventions(rows))

    def _with_conventions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `better` and `control` to the long table, and the identities behind its names."""
        names = ["experiment", "variant", "generator", "metric"]
        directions = {
            (*(each[name] for name in names), measure["name"]): measure["better"]
            for each in self.index["procedures"]
            for measure in each["measures"]
        }
        groups, kinds = rows.groupby([*names, "measure"]), ["higher", "lower", "neither"]
        codes = np.array([kinds.index(directions.get(key) or "neither") for key in groups.size().index], np.int8)
        procedures = rows["procedure_id"].cat
        known = {each["procedure_id"]: each.get("experiment_id", "") for each in self.index["procedures"]}
        experiments = pd.Categorical(
            [known[each] for each in procedures.categories], pd.Index(set(known.values()), "str").sort_values()
        )
        return rows[COLUMNS].assign(
            better=pd.Categorical.from_codes(codes[groups.ngroup().to_numpy()], kinds),
            control=rows["generator"].isin(self.conventions.controls),
            model_id=rows["model_id"],
            experiment_id=experiments.take(procedures.codes.to_numpy()),
        )

    @cached_property
    def _rows(self) -> pa.Table:
        return _read_files(self._parts, _TEXT_COLUMNS) or _as_categories(ROW_SCHEMA.empty_table())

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

    def _derived(self) -> Iterator[pa.Table]:
        """Yield the rows that are computed from landscape samples.

        One model's samples are read at a time, as all would not fit in memory.
        """
        sampled = self.cells[self.cells["kind"] == landscape.KIND]
        runs = sampled.groupby(_IDS)["runs"].max().to_dict()
        by_model = defaultdict(list)
        for path in self._sample_files(landscape.SAMPLES):
            if (keys := _read_files([path], [], columns=["model_id"])) is not None:
                by_model[keys["model_id"][0].as_py()].append(path)
        for model_id in filter(by_model.__contains__, self.models["model_id"].unique()):
            if (samples := _read_files(by_model[model_id], [])) is None:
                continue
            procedure, run = samples["procedure_id"].to_numpy(), samples["run"].to_numpy()
            rows: list[dict[str, object]] = []
            for procedure_id in set(procedure):
                most = runs.get((model_id, procedure_id), 0)
                if len(wanted := np.flatnonzero((procedure == procedure_id) & (run < most))):
                    rows += landscape.landscape_rows(samples.take(wanted))
            yield _as_categories(pa.Table.from_pylist(rows, ROW_SCHEMA))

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
        records = pd.DataFrame(causes, columns=[*_IDS, "run", "cause"]).astype({"run": int})
        return records.drop_duplicates(_IDS)

    @cached_property
    def progress(self) -> pd.DataFrame:
        """Return `cells`, with whether each is `done` or `failed`, and the `status` of a model that is trained."""
        stored = self._rows.select([*_IDS, "run", "status"]).to_pandas().drop_duplicates([*_IDS, "run"])
        cell, record = self._match(stored)
        status = np.full(len(self.cells), "", dtype=object)
        status[cell] = stored["status"].to_numpy(object)[record]
        return self.cells.assign(
            done=np.bincount(cell, minlength=len(self.cells)) == self.cells["runs"],
            failed=np.isin(np.arange(len(self.cells)), self._match(self._failure_records)[0]),
            status=status,
        )

    def samples(self, name: str, keep: Callable[[pd.DataFrame], pd.Series] | None = None) -> pd.DataFrame:
        """Return a table that cells stored beside their rows, such as `pairs`. It is empty if there is none.

        Where all would not fit in memory, `keep` sees only each record's labels, and says which to read.
        """
        files = self._sample_files(name)
        if keep:
            owners = [(path, _read_files([path], [], [*_IDS, "status", "run"])) for path in files]
            known = [table.to_pandas().assign(file=path) for path, table in owners if table is not None]
            labelled = self._labelled(pd.concat(known)) if known else pd.DataFrame()
            files = list(labelled.loc[keep(labelled), "file"].unique()) if len(labelled) else []
            labelled = self._samples_in(files)
            return labelled[keep(labelled)] if files else labelled
        return self._samples_in(files)

    def _samples_in(self, files: list[Path]) -> pd.DataFrame:
        records = _read_files(files, [*_IDS, "status"])
        if records is None:
            return pd.DataFrame(columns=["model_id", *MODEL_COLUMNS, *PROCEDURE_COLUMNS, "status", "run"])
        return self._labelled(records.to_pandas()).drop(columns="procedure_id")

    def _labelled(self, stored: pd.DataFrame) -> pd.DataFrame:
        """Return the stored records that belong to the study, under its names and in its order."""
        cell, record = self._match(stored)
        labels = self.cells.drop(columns="runs").iloc[cell]
        records = stored.drop(columns=_IDS).iloc[record]
        return pd.concat([labels.reset_index(drop=True), records.reset_index(drop=True)], axis=1)

    def _match(self, stored: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Pair the stored records with their cells, and return the positions of both.

        Pairs are ordered by cell and run. Records of runs beyond a cell's `runs` are left out.
        """
        cells = self.cells

        def cell_keys(frame: pd.DataFrame) -> pd.Series:
            model, procedure = (
                frame[column].astype("category").cat.set_categories(cells[column].cat.categories).cat.codes
                for column in _IDS
            )
            return (model.astype("int64") * 2**32 + procedure).where((model >= 0) & (procedure >= 0), -1)

        matches = pd.merge(
            pd.DataFrame({"key": cell_keys(cells), "cell": np.arange(len(cells))}),
            pd.DataFrame({"key": cell_keys(stored), "record": np.arange(len(stored))}),
        )
        cell, record = matches["cell"].to_numpy(), matches["record"].to_numpy()
        run = stored["run"].to_numpy()[record]
        order = np.lexsort((record, run, cell))
        order = order[run[order] < cells["runs"].to_numpy()[cell[order]]]
        return cell[order], record[order]


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the text columns categorical, in order of appearance, which is the order of the study file."""
    text = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: pd.Categorical(text[name], text[name].dropna().unique()) for name in text})


def _as_categories(rows: pa.Table) -> pa.Table:
    return pa.table(
        {name: rows[name].dictionary_encode() if name in _TEXT_COLUMNS else rows[name] for name in ROW_SCHEMA.names}
    )


def _read_files(paths: list[Path], as_categories: list[str], columns: list[str] | None = None) -> pa.Table | None:
    """Read Parquet files into one table, leaving out damaged ones with a warning. Return None if none is read."""
    tables = []
    for path in paths:
        try:
            with pq.ParquetFile(path, read_dictionary=as_categories, page_checksum_verification=True) as file:
                tables.append(file.read(columns, use_threads=False).replace_schema_metadata())
        except (OSError, pa.ArrowException):
            log.warning("%s is damaged and was left out. `dlqa run` computes it again.", path)
    return pa.concat_tables(tables, promote_options="permissive") if tables else None


def load_results(directory: str | Path) -> pd.DataFrame:
    """Return the long table of a result folder: one row per model, cell, run, step and measure.

    It holds what has been computed so far, so it also works while the study runs.
    """
    return plain_text(ResultFolder(directory).results)
