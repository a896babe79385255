"""Read the parts of a result folder, which are its Parquet files of rows, and the footers that list their cells."""

import contextlib
import json
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from analysis.results.layout import TRAINING, Layout

log = logging.getLogger(__name__)

FOOTER_KEY = b"dlqa"
_LINE_CHECKSUM = b', "line_checksum": '


def footers_of(layout: Layout, parts: Sequence[Path]) -> Iterator[tuple[Path, dict[str, Any] | None]]:
    """Yield each part with its footer, or with None if it is damaged.

    The list of known parts is only a shortcut: comparing a checksum is many times quicker than decoding a part.
    """
    unread = {part.name: part for part in parts}
    with contextlib.suppress(FileNotFoundError), layout.known_parts.open("rb") as file:
        for line in file:
            record, _, checksum = line.rstrip(b"}\r\n").rpartition(_LINE_CHECKSUM)
            if checksum == b"%d" % zlib.crc32(record + b"}"):
                known = json.loads(line)
                if known["part"] in unread and known["checksum"] == file_checksum(unread[known["part"]]):
                    yield unread.pop(known["part"]), known["footer"]
    for part in unread.values():
        yield part, _read_footer(part)


def known_part(name: str, checksum: int, footer: dict[str, Any]) -> dict[str, Any]:
    """Return a part's line for the list of known parts."""
    line = {"part": name, "checksum": checksum, "footer": footer}
    return line | {"line_checksum": zlib.crc32(json.dumps(line).encode())}


def _read_footer(part: Path) -> dict[str, Any] | None:
    try:
        with pq.ParquetFile(part, page_checksum_verification=True) as file:
            file.read(use_threads=False)
            return json.loads(file.schema_arrow.metadata[FOOTER_KEY])
    except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
        return None


def file_checksum(path: Path) -> int | None:
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None


def read_files(paths: Sequence[Path], as_categories: list[str], columns: list[str] | None = None) -> pa.Table | None:
    """Read Parquet files into one table, leaving out damaged ones with a warning. Return None if none is read."""
    tables = []
    for path in paths:
        try:
            with pq.ParquetFile(path, read_dictionary=as_categories, page_checksum_verification=True) as file:
                tables.append(file.read(columns, use_threads=False).replace_schema_metadata())
        except (OSError, pa.ArrowException):
            warn_of_damage(path)
    return pa.concat_tables(tables, promote_options="permissive") if tables else None


def warn_of_damage(path: Path) -> None:
    log.warning("%s is damaged and was left out. `dlqa run` computes it again.", path)


class StoredRuns:
    """The stored runs are what the footers say a folder holds, with the status of each trained model."""

    def __init__(self) -> None:
        # By model and procedure, the runs as the bits of a number.
        self.by_model: dict[str, dict[str, int]] = {}
        self.statuses: dict[str, Any] = {}

    def note(self, footer: Mapping[str, Any]) -> None:
        for model_id, procedure_id, runs, status in footer["cells"]:
            stored = self.by_model.setdefault(model_id, {})
            stored[procedure_id] = stored.get(procedure_id, 0) | _as_bits(runs)
            if procedure_id == TRAINING:
                self.statuses[model_id] = status

    def has_first(self, model_id: str, procedure_id: str, runs: int) -> bool:
        return has_first(self.by_model.get(model_id, {}).get(procedure_id, 0), runs)


def _as_bits(runs: Sequence[int]) -> int:
    """Return a set of runs as the bits of a number."""
    if runs and runs[-1] - runs[0] + 1 == len(runs) and runs == sorted(runs):
        return (1 << len(runs)) - 1 << runs[0]
    return sum(1 << run for run in runs)


def has_first(stored: int, runs: int) -> bool:
    """Return whether the first `runs` runs are all among the bits of `stored`."""
    return not ~stored & ((1 << runs) - 1)
