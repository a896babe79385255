"""Read a result folder into DataFrames.

Stored rows are keyed by identity: which model, which procedure, which run. The index says what the
current study calls those. So renaming costs nothing, and results of an earlier study never mix in.
"""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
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
from analysis.results.parts import as_bits, footers_of, has_first, read_files, warn_of_damage
from analysis.results.searches import StoredSearch
from analysis.results.table import Conventions, plain_text

_PARTS_AT_ONCE, _READING_THREADS = 100, 4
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
        stored = self._stored_rows()
        order = np.lexsort((stored["run"], stored["cell"]))
        # Column by column, so that the table is never held twice.
        columns = {name: stored.pop(name).take(order) for name in list(stored)}
        cell, columns["run"] = columns.pop("cell"), columns["run"].astype(np.int64)
        known = {each["procedure_id"]: each.get("experiment_id", "") for each in self.index["procedures"]}
        of_cells = self.cells.assign(
            control=self.cells["generator"].isin(self.conventions.controls),
            experiment_id=self.cells["procedure_id"].astype("str").map(known).astype("str").astype("category"),
        )
        columns["better"] = self._directions(cell, columns["measure"])
        names = [*COLUMNS, "better", "control", "model_id", "experiment_id"]
        table = {name: columns[name] if name in columns else of_cells[name].array.take(cell) for name in names}
        return self.conventions.attach_to(pd.DataFrame(table, copy=False))

    def _stored_rows(self) -> dict[str, Any]:
        """Return the columns of the study's rows, in no order, with the position of each one's `cell` for its ids."""
        batches = [self._parts[start : start + _PARTS_AT_ONCE] for start in range(0, len(self._parts), _PARTS_AT_ONCE)]
        pieces = [self._in_cells(_as_categories(ROW_SCHEMA.empty_table()))]
        # Arrow and NumPy release the interpreter's lock.
        with ThreadPoolExecutor(_READING_THREADS) as threads:
            pieces += threads.map(lambda parts: self._in_cells(read_files(parts, _TEXT_COLUMNS)), batches)
            derived = [each for each in threads.map(self._derived, self._landscape_files()) if each is not None]
        pieces.append(self._in_cells(pa.concat_tables(derived) if derived else None))
        filled = [each for each in pieces if each]
        return {name: _joined([each.pop(name) for each in filled]) for name in list(filled[0])}

    def _in_cells(self, rows: pa.Table | None) -> dict[str, Any]:
        if rows is None:
            return {}
        stored = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, use_threads=False)
        cell, record = self._match(stored)
        columns = {name: own.array.take(record) for name, own in stored.drop(columns=_IDS).items()}
        return columns | {"cell": pd.array(cell, "int32")}

    def _directions(self, cell: NDArray[np.int32], measure: pd.Categorical) -> pd.Categorical:
        """Return whether a higher or a lower value is better, for each row of these cells and measures."""
        kinds, procedures = ["higher", "lower", "neither"], self.cells["procedure_id"].cat
        table = np.full((len(procedures.categories), len(measure.categories)), kinds.index("neither"), np.int8)
        for each in self.index["procedures"]:
            for own in (own for own in each["measures"] if own["better"] and own["name"] in measure.categories):
                at = procedures.categories.get_loc(each["procedure_id"]), measure.categories.get_loc(own["name"])
                table[at] = kinds.index(own["better"])
        return pd.Categorical.from_codes(table[procedures.codes.to_numpy()[cell], measure.codes], kinds)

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

    def _landscape_files(self) -> list[list[Path]]:
        """Return the files of landscape samples, model by model, as all would not fit in memory."""
        by_model = defaultdict(list)
        for path in self._sample_files(landscape.SAMPLES):
            if (keys := read_files([path], [], columns=["model_id"])) is not None:
                by_model[keys["model_id"][0].as_py()].append(path)
        return [by_model[each] for each in self.models["model_id"].unique() if each in by_model]

    @cached_property
    def _landscape_runs(self) -> dict[tuple[str, str], int]:
        return self.cells[self.cells["kind"] == landscape.KIND].groupby(_IDS)["runs"].max().to_dict()

    def _derived(self, files: list[Path]) -> pa.Table | None:
        """Return the rows that are computed from one model's landscape samples."""
        if (samples := read_files(files, [])) is None:
            return None
        procedure, run = samples["procedure_id"].to_numpy(), samples["run"].to_numpy()
        rows: list[dict[str, object]] = []
        for procedure_id in dict.fromkeys(procedure):
            most = self._landscape_runs.get((samples["model_id"][0].as_py(), procedure_id), 0)
            if len(wanted := np.flatnonzero((procedure == procedure_id) & (run < most))):
                is_unbroken = wanted[-1] - wanted[0] < len(wanted)  # then nothing need be copied
                own = samples.slice(wanted[0], len(wanted)) if is_unbroken else samples.take(wanted)
                rows += landscape.landscape_rows(own)
        return _as_categories(pa.Table.from_pylist(rows, ROW_SCHEMA))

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
        runs: dict[tuple[str, str], int] = {}
        statuses: dict[tuple[str, str], str] = {}
        for part, footer in footers_of(self.layout, self._parts):
            if footer is None:
                warn_of_damage(part)
            for model_id, procedure_id, own, status in footer["cells"] if footer else ():
                key = model_id, procedure_id
                runs[key], statuses[key] = runs.get(key, 0) | as_bits(own), status
        keys = list(zip(*(self.cells[name].tolist() for name in _IDS), strict=True))
        return self.cells.assign(
            done=np.array(
                [
                    has_first(runs.get(key, 0), count)
                    for key, count in zip(keys, self.cells["runs"].tolist(), strict=True)
                ],
                bool,
            ),
            failed=np.isin(np.arange(len(self.cells)), self._match(self._failure_records)[0]),
            status=pd.array([statuses.get(key, "") for key in keys], "str"),
        )

    def samples(self, name: str, keep: Callable[[pd.DataFrame], pd.Series] | None = None) -> pd.DataFrame:
        """Return a table that cells stored beside their rows, such as `pairs`. It is empty if there is none.

        Where all would not fit in memory, `keep` sees only each record's labels, and says which to read.
        """
        files = self._sample_files(name)
        if keep:
            owners = [(path, read_files([path], [], [*_IDS, "status", "run"])) for path in files]
            known = [table.to_pandas().assign(file=path) for path, table in owners if table is not None]
            labelled = self._labelled(pd.concat(known)) if known else pd.DataFrame()
            files = list(labelled.loc[keep(labelled), "file"].unique()) if len(labelled) else []
            labelled = self._samples_in(files)
            return labelled[keep(labelled)] if files else labelled
        return self._samples_in(files)

    def _samples_in(self, files: list[Path]) -> pd.DataFrame:
        records = read_files(files, [*_IDS, "status"])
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
        keys, by_key = self._sorted_cell_keys
        own = self._cell_keys(stored)
        # A stored cell belongs to several of the study's if that has it under several names.
        first, counts = keys.searchsorted(own), keys.searchsorted(own, "right")
        counts -= first
        record = np.arange(len(own)).repeat(counts)
        cell = by_key[(first + counts - counts.cumsum()).repeat(counts) + np.arange(len(record))]
        run = stored["run"].to_numpy()[record]
        order = np.lexsort((run, cell))
        order = order[run[order] < self.cells["runs"].to_numpy()[cell[order]]]
        return cell[order], record[order]

    @cached_property
    def _sorted_cell_keys(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        by_key = (keys := self._cell_keys(self.cells)).argsort(kind="stable")
        return keys[by_key], by_key

    def _cell_keys(self, frame: pd.DataFrame) -> NDArray[np.int64]:
        """Return one number for the ids of each row, which is negative if the study lacks either."""
        model, procedure = (
            frame[name]
            .astype("category")
            .cat.set_categories(self.cells[name].cat.categories)
            .cat.codes.to_numpy(np.int64)
            for name in _IDS
        )
        return np.where(procedure >= 0, model * 2**32 + procedure, -1)


def _joined(pieces: list[Any]) -> Any:
    """Concatenate the arrays of one column."""
    if isinstance(pieces[0], pd.Categorical):
        return pd.api.types.union_categoricals([each.set_categories(each.categories.astype("str")) for each in pieces])
    joined = pd.concat(map(pd.Series, pieces), ignore_index=True)
    return joined.array if isinstance(joined.dtype, pd.Int64Dtype) else joined.to_numpy()


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the text columns categorical, in order of appearance, which is the order of the study file."""
    text = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: pd.Categorical(text[name], text[name].dropna().unique()) for name in text})


def _as_categories(rows: pa.Table) -> pa.Table:
    return pa.table(
        {name: rows[name].dictionary_encode() if name in _TEXT_COLUMNS else rows[name] for name in ROW_SCHEMA.names}
    )


def load_results(directory: str | Path) -> pd.DataFrame:
    """Return the long table of a result folder: one row per model, cell, run, step and measure.

    It holds what has been computed so far, so it also works while the study runs.
    """
    return plain_text(ResultFolder(directory).results)
