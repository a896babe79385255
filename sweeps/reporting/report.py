"""Write a report's page, figures and tables to a folder."""

import contextlib
import json
import logging
from pathlib import Path

import pandas as pd

from analysis.report.build import PAGE, build_report
from analysis.report.data import ReportData
from analysis.results.archives import is_zipped_folder
from analysis.results.folder import ResultFolder
from dlqa_core.base.errors import InputError
from dlqa_core.base.files import write_atomically
from dlqa_core.data.table_files import Format
from sweeps.reporting.reading import DATASET_COLUMNS, read_results

log = logging.getLogger(__name__)

_LISTING = "report/.files.json"
_NAMING = ("model", "experiment", "variant", "context", "generator", "metric", "measure")


def report_on(results: Path, out: Path | None, form: Format) -> Path:
    """Write the report of a result folder or of a table file, and return its page."""
    if not results.is_file() or is_zipped_folder(results):
        return report_on_folder(ResultFolder(results), out)
    name = results.name.split(".")[0]
    return _written(ReportData.of_table(name, _read(results, form)), out or Path(f"{name}-report"))


def report_on_folder(folder: ResultFolder, out: Path | None) -> Path:
    """Write the report into the folder itself or, if it is zipped or joined from several, into one named after it."""
    if out is None:
        name = "+".join(each.path.resolve().name.removesuffix(".zip") for each in folder.members)
        out = folder.path if len(folder.members) == 1 and folder.path.is_dir() else Path(f"{name}-report")
    return _written(ReportData.of_folder(folder), out)


def _written(report_data: ReportData, out: Path) -> Path:
    try:
        write_report(report_data, out)
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {out}: {error.strerror}. Name another folder with --out."
        ) from error
    return out / PAGE


def _read(path: Path, form: Format) -> pd.DataFrame:
    """Read a table file, and give its columns the names that the long table has."""

    def holds_names(column: str) -> bool:
        return column.lower() in _NAMING or bool(DATASET_COLUMNS.fullmatch(column))

    table = read_results(path, form, ["context", "generator", "value"], holds_names).rename(columns=str.lower)
    if table.columns.has_duplicates:
        raise InputError(f"{path} has columns whose names differ only in letter case. Rename one.")
    if "dataset" not in table and (column := next(filter(DATASET_COLUMNS.fullmatch, table), None)):
        log.info("Taking the column %s for the dataset.", column)
        return table.rename(columns={column: "dataset"})
    return table


def write_report(report_data: ReportData, out: Path) -> None:
    files, listing = build_report(report_data), out / _LISTING
    # An earlier report's figure would pass for a current one. The user's own files there are left alone.
    with contextlib.suppress(FileNotFoundError, ValueError):
        outdated = set(json.loads(listing.read_bytes())) - files.keys()
        for path in (out / "report").glob("*/*"):
            if path.relative_to(out).as_posix() in outdated:
                path.unlink(missing_ok=True)
    for name, content in {_LISTING: json.dumps([*files]).encode(), **files}.items():
        write_atomically(out / name, content)
