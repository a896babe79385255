"""Open a result folder for a run, and write the files in it that describe the study."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.errors import ResultsError
from analysis.results.folder import ResultFolder
from analysis.results.layout import FORMAT_VERSION, PROCEDURE_COLUMNS, Layout, read_json
from dlqa_core.base.errors import InputError
from dlqa_core.base.files import PARTIAL_FILES, atomically, write_atomically
from dlqa_core.base.identity import digest
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.images import Data, Images
from dlqa_core.data.stored_data import data_file
from sweeps.planning.grid import Grid
from sweeps.planning.plan import StudyPlan
from sweeps.storage.index import index_of
from sweeps.storage.lock import locked
from sweeps.storage.store import discard_exports, write_json
from sweeps.studyfile.portable import files_to_keep, portable_text
from sweeps.studyfile.reading import resolved_content

log = logging.getLogger(__name__)

_ROWS_PER_GROUP = 1 << 20
_OUR_NAMES = (
    "study.yaml",
    "results.parquet",
    "settings.parquet",
    "store",
    "weights",
    "report",
    "report.html",
    "search",
)


@contextmanager
def open_folder(path: Path, plan: StudyPlan) -> Iterator[Layout]:
    """Lock the folder, and make `plan` its current study."""
    layout = Layout(path)
    with locked(layout):
        _adopt(layout, plan)
        yield layout


def _adopt(layout: Layout, plan: StudyPlan) -> None:
    """Write the plan's manifest, study file and index, and clear away partial files and outdated exports."""
    manifest: dict[str, Any] = {"format_version": FORMAT_VERSION, "datasets": {}, "environments": []}
    if layout.index.exists() and not _is_json(layout.manifest):
        log.warning("%s is lost or damaged, and is written again without the earlier runs' versions.", layout.manifest)
    elif layout.manifest.exists():
        manifest = layout.read_manifest()
    elif taken := [name for name in _OUR_NAMES if (layout.root / name).exists()]:
        raise InputError(
            f"{layout.root} is not a result folder, and its {taken[0]} would be overwritten. Choose another --out."
        )
    datasets = {grid.data.identity: _describe_dataset(grid) for grid in plan.grids}
    write_json(layout.manifest, manifest | {"datasets": manifest["datasets"] | datasets})

    for folder in (layout.store, layout.weights("").parent):
        for partial in folder.rglob(PARTIAL_FILES):
            partial.unlink()
    study, history = resolved_content(plan.study), layout.store / "studies"
    files = {layout.root / name: content for name, content in files_to_keep(study).items()}
    files |= {layout.dataset(grid.data.identity): data_file(grid.data) for grid in plan.grids}
    text = portable_text(study, layout.root, history)
    files[history / f"{digest(text)}.yaml"] = text.encode()
    files[layout.study] = portable_text(study, layout.root, layout.root).encode()
    files[layout.index] = json.dumps(index_of(plan)).encode()
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content:
            discard_exports(layout)
            write_atomically(path, content)


def _is_json(path: Path) -> bool:
    try:
        read_json(path)
    except ResultsError:
        return False
    return True


def current_export(layout: Layout) -> pd.DataFrame | None:
    """Return the exported long table if every export is there and whole, and otherwise None."""
    try:
        pq.read_metadata(layout.settings)
        is_whole = layout.report.read_bytes().rstrip().endswith(b"</html>")
        return _read_by_column(layout.results) if is_whole else None
    except (OSError, pa.ArrowException):
        return None


def _read_by_column(path: Path) -> pd.DataFrame:
    """Read a Parquet file with far less memory than all its columns would take in Arrow."""
    with pq.ParquetFile(path) as file:
        columns = {
            name: file.read([name], use_pandas_metadata=True).to_pandas()[name] for name in file.schema_arrow.names
        }
    return pd.DataFrame(columns, copy=False)


def record_environment(layout: Layout, environment: Mapping[str, Any]) -> None:
    """Add the software and hardware of a process to the manifest, unless they are there already."""
    manifest = layout.read_manifest()
    if environment not in manifest["environments"]:
        write_json(layout.manifest, manifest | {"environments": [*manifest["environments"], environment]})


def export_tables(folder: ResultFolder) -> None:
    """Write the long table and the settings as single files, for tools that know nothing of dlqa."""
    settings = folder.samples("settings").drop(columns=[*PROCEDURE_COLUMNS, "run"])
    for path, table in ((folder.layout.results, folder.results), (folder.layout.settings, settings)):
        with atomically(path) as file:
            # In parts, since Arrow's copy of a whole large table would double the memory.
            schema = pa.Schema.from_pandas(table, preserve_index=False)
            with pq.ParquetWriter(file, schema, compression="zstd") as writer:
                for start in range(0, len(table), _ROWS_PER_GROUP):
                    writer.write_table(pa.Table.from_pandas(table[start : start + _ROWS_PER_GROUP], schema, False))


def _describe_dataset(grid: Grid) -> dict[str, Any]:
    dataset, data = grid.dataset, grid.data
    common = {
        "name": dataset.name,
        "training_rows": len(data.train),
        "test_rows": len(data.test),
        "commoner_class_share": _accuracy_of_guessing(data),
        "label": {"name": data.label.name, "words": data.label.words},
    }
    common |= {"regression": vars(data.regression)} if data.regression else {}
    if isinstance(data, Images):
        sensitive = [data.attribute.name] if data.attribute else []
        return common | {"shape": data.input_shape, "bounds": data.bounds, "sensitive": sensitive}
    is_known = not dataset.path and not dataset.coded and dataset.frame is None
    return common | {
        "sha256": {file.name: file.sha256 for file in CATALOGUE[dataset.name].files} if is_known else None,
        "columns": {column.name: column.words for column in data.columns},
        "sensitive": [column.name for column in data.sensitive_columns],
    }


def _accuracy_of_guessing(data: Data) -> float:
    """Return the test accuracy of always predicting the commonest class or, for regression, the median."""
    labels = data.test.labels
    if data.regression:
        return float((np.abs(labels - np.median(labels, axis=0)).mean(axis=1) <= data.regression.threshold).mean())
    return float(np.bincount(labels).max() / len(labels))
