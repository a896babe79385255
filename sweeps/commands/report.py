import json
from pathlib import Path

from analysis.folder import ResultFolder
from analysis.report.build import PAGE, build_report
from analysis.report.evidence import Evidence
from dlqa_core.errors import InputError
from dlqa_core.files import write_atomically
from sweeps.tables import Format, read_table

_LISTING = "report/.files.json"


def report_command(results: Path, out: Path | None, form: Format) -> None:
    if results.is_file():
        table = read_table(results, form, expected=["context", "generator", "value"])
        name = results.name.split(".")[0]
        evidence, out = Evidence.of_table(name, table.rename(columns=str.lower)), out or Path(f"{name}-report")
    else:
        evidence = Evidence.of_folder(ResultFolder(results))
    print(write_report(evidence, out or results))


def write_report(evidence: Evidence, out: Path) -> Path:
    files, listing = build_report(evidence), out / _LISTING
    try:
        # An earlier report's figure would pass for a current one. The user's own files there are left alone.
        earlier = set(json.loads(listing.read_bytes())) if listing.exists() else set()
        for path in (out / "report").glob("*/*"):
            if path.relative_to(out).as_posix() in earlier - files.keys():
                path.unlink(missing_ok=True)
        for name, content in {_LISTING: json.dumps([*files]).encode(), **files}.items():
            write_atomically(out / name, content)
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {out}: {error.strerror}. Name another folder with --out."
        ) from error
    return out / PAGE
