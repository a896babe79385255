"""The layout of a result folder, and reading it.

Stored rows are keyed by identity: which model, which procedure, which run. The index says what the
current study calls those. So renaming costs nothing, and results of an earlier study never mix in.
"""

import contextlib
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.errors import ResultsError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

MODEL_COLUMNS = ["dataset", "model", "context", "setting", "replica"]
PROCEDURE_COLUMNS = ["kind", "experiment", "variant", "generator", "metric"]
COLUMNS = [*MODEL_COLUMNS, "status", *PROCEDURE_COLUMNS, "run", "step", "measure", "value", "note"]

# The procedure, kind and experiment under which a model's own measures are stored.
TRAINING = "training"

ROW_SCHEMA = pa.schema(
    {
        "model_id": pa.string(),
        "procedure_id": pa.string(),
        "status": pa.string(),
        "run": pa.int32(),
        "step": pa.int64(),
        "measure": pa.string(),
        "value": pa.float64(),
        "note": pa.string(),
    }
)
_TEXT_COLUMNS = [field.name for field in ROW_SCHEMA if field.type == pa.string()]


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    @property
    def study(self) -> Path:
        return self.root / "study.yaml"

    @property
    def results(self) -> Path:
        return self.root / "results.parquet"

    @property
    def settings(self) -> Path:
        return self.root / "settings.parquet"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def index(self) -> Path:
        return self.store / "index.json"

    @property
    def failures(self) -> Path:
        return self.store / "failures.jsonl"

    @property
    def rows(self) -> Path:
        return self.store / "rows"

    def samples(self, name: str) -> Path:
        return self.store / "samples" / name

    def weights(self, model_id: str) -> Path:
        return self.root / "weights" / f"{model_id}.safetensors"

    def tuning(self, tuning_id: str) -> Path:
        return self.store / "tuning" / f"{tuning_id}.json"

    def parts(self) -> list[Path]:
        return sorted(self.rows.glob("[!.]*.parquet"))

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise ResultsError(f"{self.root} is not a dlqa result folder: it has no manifest.json.")
        manifest = read_json(self.manifest)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if not isinstance(version, int):
            raise ResultsError(f"{self.root} is not a dlqa result folder: its manifest.json is something else.")
        if version > FORMAT_VERSION:
            raise ResultsError(
                f"{self.root} has format version {version}, and this dlqa reads up to {FORMAT_VERSION}. Upgrade dlqa."
            )
        return manifest


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ResultsError(f"Cannot read {path}: {error}") from error


class ResultFolder:
    """A view of a folder as it was when opened, which a running study may be adding to."""

    def __init__(self, path: str | Path) -> None:
        self.layout = Layout(Path(path).expanduser())
        self.manifest = self.layout.read_manifest()
        self.index = read_json(self.layout.index)
        self._parts = self.layout.parts()

    @cached_property
    def models(self) -> pd.DataFrame:
        return pd.DataFrame(self.index["models"])

    @cached_property
    def procedures(self) -> pd.DataFrame:
        """One row per dataset, model and procedure, with its `runs` and `measures`."""
        return pd.DataFrame(self.index["procedures"])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell of the study in its order, trainings included. Text columns are categorical."""
        models = _categorical(self.models[["model_id", *MODEL_COLUMNS]])
        procedures = _categorical(self.procedures[["procedure_id", *PROCEDURE_COLUMNS, "runs"]])
        pairs = pd.merge(
            self.models[["dataset", "model"]].reset_index(names="left"),
            self.procedures[["dataset", "model"]].reset_index(names="right"),
        ).sort_values(["left", "right"])
        sides = models.iloc[pairs["left"]], procedures.iloc[pairs["right"]]
        return pd.concat([side.reset_index(drop=True) for side in sides], axis=1)

    @cached_property
    def results(self) -> pd.DataFrame:
        """The long table, with text columns categorical to save memory."""
        rows = _read_files(self._parts, _TEXT_COLUMNS)
        labelled = self._labelled((ROW_SCHEMA.empty_table() if rows is None else rows).to_pandas())
        text = dict.fromkeys(["status", "measure", "note"], "category")
        return labelled[COLUMNS].astype({"run": "int64", "step": "Int64", **text})

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The cells that failed in the latest run, each with its `cause`."""
        causes = []
        for line in self.layout.failures.read_bytes().splitlines() if self.layout.failures.exists() else []:
            with contextlib.suppress(ValueError):  # the last line may still be on its way
                record = json.loads(line)
                causes += [(*cell, 0, record["cause"]) for cell in record["cells"]]
        stored = pd.DataFrame(causes, columns=["model_id", "procedure_id", "run", "cause"]).astype({"run": int})
        labelled = self._labelled(stored.drop_duplicates(["model_id", "procedure_id"]))
        return labelled[[*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "cause"]]

    def samples(self, name: str) -> pd.DataFrame:
        """A table that cells stored beside their rows, such as `pairs`; empty if there is none."""
        # Samples are written first, so those with no rows yet belong to work that is not finished.
        files = [path for part in self._parts if (path := self.layout.samples(name) / part.name).exists()]
        records = _read_files(files, ["model_id", "procedure_id"])
        if records is None:
            return pd.DataFrame(columns=["model_id", *MODEL_COLUMNS, *PROCEDURE_COLUMNS, "run"])
        return self._labelled(records.to_pandas()).drop(columns="procedure_id")

    def _labelled(self, stored: pd.DataFrame) -> pd.DataFrame:
        """The stored records that belong to the study, under its names and in its order."""
        cells = self.cells

        def cell_keys(frame: pd.DataFrame) -> pd.Series:
            model, procedure = (
                frame[column].astype("category").cat.set_categories(cells[column].cat.categories).cat.codes
                for column in ("model_id", "procedure_id")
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
        labels = cells.drop(columns="runs").iloc[cell[order]]
        records = stored.drop(columns=["model_id", "procedure_id"]).iloc[record[order]]
        return pd.concat([labels.reset_index(drop=True), records.reset_index(drop=True)], axis=1)


def _categorical(frame: pd.DataFrame) -> pd.DataFrame:
    """With categories in order of appearance, which is the order of the study file."""
    text = frame.select_dtypes(exclude="number")
    return frame.assign(**{name: pd.Categorical(text[name], text[name].unique()) for name in text})


def plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def _read_files(paths: list[Path], as_categories: list[str]) -> pa.Table | None:
    tables = []
    for path in paths:
        try:
            with pq.ParquetFile(path, read_dictionary=as_categories, page_checksum_verification=True) as file:
                tables.append(file.read(use_threads=False).replace_schema_metadata())
        except (OSError, pa.ArrowException):
            log.warning("%s is damaged and was left out. `dlqa run` computes it again.", path)
    return pa.concat_tables(tables, promote_options="permissive") if tables else None


def load_results(directory: str | Path) -> pd.DataFrame:
    """The long table of a result folder: one row per model, cell, run, step and measure.

    It holds what has been computed so far, so it also works while the study runs.
    """
    return plain_text(ResultFolder(directory).results)
