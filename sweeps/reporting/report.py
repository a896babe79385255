"""Write a report's page, figures and tables to a folder."""

import contextlib
import json
from pathlib import Path

from analysis.report.build import PAGE, build_report
from analysis.report.data import ReportData
from analysis.results.folder import ResultFolder
from dlqa_core.base.errors import InputError
from dlqa_core.base.files import write_atomically
from dlqa_core.data.table_files import Format, read_table

_LISTING = "report/.files.json"


def report_on(results: Path, out: Path | None, form: Format) -> Path:
    """Write the report of a result folder or of a table file, and return its page."""
    if results.is_file():
        table = read_table(results, form, expected=["context", "generator", "value"])
        if table.columns.str.lower().has_duplicates:
            raise InputError(f"{results} has columns whose names differ only in letter case. Rename one.")
        name = results.name.split(".")[0]
        report_data, out = ReportData.of_table(name, table.rename(columns=str.lower)), out or Path(f"{name}-report")
    else:
        report_data = ReportData.of_folder(ResultFolder(results))
    out = out or results
    try:
        write_report(report_data, out)
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {out}: {error.strerror}. Name another folder with --out."
        ) from error
    return out / PAGE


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
