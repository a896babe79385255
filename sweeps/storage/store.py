"""Write the store of a result folder. The driver is its only writer, and every file appears whole or not at all.

A part is one Parquet file of rows. It is written after the weights and samples that go with it, and its footer lists
them and its cells, so the footers alone say what the folder holds.
"""

import io
import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors

from analysis.results.layout import ROW_SCHEMA, STOP_KEYS, Layout, read_lines, read_stops
from analysis.results.parts import FOOTER_KEY, StoredRuns, file_checksum, footers_of, known_part
from dlqa_core.base.files import write_atomically
from dlqa_core.base.identity import digest
from dlqa_core.base.local_paths import without_folders
from sweeps.storage.stored_values import StoredValues, Values
from sweeps.worker.jobs import CellResult

log = logging.getLogger(__name__)


class Store:
    """The store keeps a folder's rows, weights and prerequisites, and knows which runs it holds."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._is_changing = layout, False
        self._shared: dict[str, Path] = {}
        self._lent: dict[str, bytes] = {}
        self._stops = read_stops(layout)
        self._scan()

    def _scan(self) -> None:
        """Learn from the parts' footers what is stored, and set damaged parts aside."""
        self._runs = StoredRuns()
        self._weight_checksums: dict[str, int] = {}
        self._values: StoredValues | None = None
        for part, footer in self._footers():
            if footer is None:
                self._set_aside(part, "it is damaged")
            else:
                self._note(footer)

    def _footers(self) -> Iterator[tuple[Path, dict[str, Any] | None]]:
        """Yield each part with its footer, or with None if the part or its samples are damaged."""
        for part, footer in footers_of(self.layout, self.layout.parts()):
            yield part, footer and self._with_whole_samples(part, footer)

    def _with_whole_samples(self, part: Path, footer: dict[str, Any]) -> dict[str, Any] | None:
        whole = all(
            file_checksum(self.layout.samples(name) / part.name) == checksum
            for name, checksum in footer["samples"].items()
        )
        return footer if whole else None

    def _note(self, footer: Mapping[str, Any]) -> None:
        """Remember the runs, statuses and weights that a footer lists."""
        self._runs.note(footer)
        self._weight_checksums |= footer["weights"]

    def _set_aside(self, part: Path, reason: str) -> None:
        target = self.layout.store / "set-aside" / part.name
        target.parent.mkdir(exist_ok=True)
        part.replace(target)
        log.warning("Moved %s to %s, because %s. It will be computed again.", part.name, target.parent, reason)

    def status(self, model_id: str) -> Any:
        """Return the model's status, or None until it is trained."""
        return self._runs.statuses.get(model_id)

    def stored_runs(self, model_id: str) -> Mapping[str, int]:
        """Return the model's stored runs by procedure, as the bits of a number."""
        return self._runs.by_model.get(model_id, {})

    def values(self, model_id: str, procedure_id: str, runs: int) -> Values:
        """Return the final values of a cell's first `runs`."""
        if self._values is None:
            self._values = StoredValues(self.layout)
            for part, footer in self._footers():
                self._values.note(part, footer["cells"] if footer else [])
        return self._values.of(model_id, procedure_id, runs)

    def stop(self, rule: str, model_id: str, procedure_id: str) -> int | None:
        """Return after how many runs that rule stopped the cell, or None if it has not."""
        return self._stops.get((rule, model_id, procedure_id))

    def add_stop(self, rule: str, model_id: str, procedure_id: str, runs: int) -> None:
        self.begin_changes()
        self._stops[rule, model_id, procedure_id] = runs
        append_line(self.layout.stops, {"rule": rule, "model_id": model_id, "procedure_id": procedure_id, "runs": runs})

    def model_ids(self) -> Iterable[str]:
        return self._runs.by_model.keys()

    def content(self, key: str) -> bytes:
        """Return the file of a prerequisite, or of a model's weights."""
        return self._lent.get(key) or self._shared.get(key, self.layout.weights(key)).read_bytes()

    def lend(self, key: str, content: bytes) -> None:
        """Keep a prerequisite in memory, so that it is delivered like the others but never written."""
        self._lent[key] = content

    def weights_checksum(self, model_id: str) -> int:
        return self._weight_checksums[model_id]

    def has_shared(self, key: str) -> bool:
        """Return whether a prerequisite is at hand and whole.

        Its file has its checksum in its name, so a damaged one is simply built again.
        """
        if key not in self._shared:
            for path in self.layout.shared.glob(f"{key}.*.safetensors"):
                if path.name == f"{key}.{file_checksum(path)}.safetensors":
                    self._shared[key] = path
        return key in self._shared or key in self._lent

    def add_shared(self, key: str, content: bytes) -> None:
        path = self.layout.shared / f"{key}.{zlib.crc32(content)}.safetensors"
        write_atomically(path, content)
        self._shared[key] = path

    def recipe(self, model_id: str) -> dict[str, Any]:
        """Return the recipe in a model's weights file, or an empty one if the file cannot be read."""
        try:
            with safetensors.safe_open(self.layout.weights(model_id), "numpy") as file:
                return json.loads(file.metadata()["recipe"])
        except (OSError, ValueError, safetensors.SafetensorError):
            return {}

    def begin_changes(self) -> None:
        """Discard the earlier failures, which are being tried again, and the exports, which will be out of date.

        Call it only once work really starts.
        """
        if not self._is_changing:
            self._is_changing = True
            self.layout.failures.unlink(missing_ok=True)
            discard_exports(self.layout)

    def set_aside_models_without_weights(self, needed: Iterable[str]) -> bool:
        """Set aside the parts of the `needed` models whose weights are lost, and return whether there were any.

        A model trained again may differ in its last bits, so nothing measured on the old one may stay.
        """
        lost = {
            model_id
            for model_id in needed
            if model_id in self._runs.by_model
            and file_checksum(self.layout.weights(model_id)) != self._weight_checksums.get(model_id, -1)
        }
        if not lost:
            return False
        footers = {part: footer for part, footer in self._footers() if footer}
        for footer in footers.values():
            if lost & footer["weights"].keys():
                lost |= footer["weights"].keys()
        for part, footer in footers.items():
            if any(model_id in lost for model_id, *_ in footer["cells"]):
                self._set_aside(part, "the weights or the record of a model in it are lost")
        kept = [
            json.dumps(each) + "\n"
            for each in read_lines(self.layout.stops, *STOP_KEYS)
            if each["model_id"] not in lost
        ]
        write_atomically(self.layout.stops, "".join(kept).encode())
        self._stops = read_stops(self.layout)
        self._scan()
        return True

    def add(self, results: Sequence[CellResult], weights: Mapping[str, bytes]) -> None:
        """Store the results as one part, after their weights and samples."""
        cells = [[each.model_id, each.procedure_id, each.runs, each.status] for each in results]
        name = f"{digest(cells)}.parquet"
        improved = {_improved_id(each, run): file for each in results for run, file in each.outcome.weights.items()}
        for model_id, content in {**weights, **improved}.items():
            write_atomically(self.layout.weights(model_id), content)
        samples = {
            table: _write(self.layout.samples(table) / name, pa.Table.from_pylist(records))
            for table, records in _samples(results).items()
        }
        footer = {
            "cells": cells,
            "samples": samples,
            "weights": {key: zlib.crc32(value) for key, value in weights.items()},
        }
        rows = _rows(results).replace_schema_metadata({FOOTER_KEY: json.dumps(footer)})
        append_line(self.layout.known_parts, known_part(name, _write(self.layout.rows / name, rows), footer))
        self._note(footer)
        if self._values:
            self._values.note(self.layout.rows / name, cells)

    def add_failure(self, cells: Sequence[tuple[str, str]], cause: str, traceback: str) -> None:
        append_line(
            self.layout.failures,
            {"cells": cells, "cause": without_folders(cause), "traceback": without_folders(traceback)},
        )

    def record(self, path: Path) -> dict[str, Any]:
        """Return the record of a tuning or a search, or an empty one if there is none."""
        try:
            return json.loads(path.read_bytes())
        except ValueError:
            self._set_aside(path, "it is damaged")
        except FileNotFoundError:
            pass
        return {}

    def save_record(self, path: Path, record: Mapping[str, Any]) -> None:
        self.begin_changes()
        write_json(path, record)


def discard_exports(layout: Layout) -> None:
    """Delete the files made from the store, which would pass for current once the study or its rows change."""
    for path in (layout.results, layout.settings, layout.report, *layout.search_exports()):
        path.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=1, ensure_ascii=False).encode())


def append_line(path: Path, record: Mapping[str, Any]) -> None:
    """Append a record to a file of JSON lines."""
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file:
        # A full disk may have cut the last line short.
        is_torn = file.tell() and file.seek(-1, io.SEEK_END) >= 0 and file.read(1) != b"\n"
        line = json.dumps(record).encode() + b"\n"
        file.write(b"\n" + line if is_torn else line)


def _rows(results: Sequence[CellResult]) -> pa.Table:
    rows = [
        (each.model_id, each.procedure_id, each.status, row.run, row.step, row.measure, row.value, row.note)
        for each in results
        for row in each.outcome.rows
    ]
    return pa.table(list(zip(*rows, strict=True)), schema=ROW_SCHEMA)


def _improved_id(result: CellResult, run: int) -> str:
    """Return the id of the weights that one run of a cell has made by retraining its model."""
    return f"{result.model_id}-{result.procedure_id}-{run}"


def _samples(results: Sequence[CellResult]) -> dict[str, list[dict[str, Any]]]:
    """Gather the results' samples by the name of their table, each with its model, procedure and status."""
    tables = defaultdict(list)
    for each in results:
        files = [{"run": run, "file": f"weights/{_improved_id(each, run)}.safetensors"} for run in each.outcome.weights]
        for table, records in (each.outcome.samples | {"weights": files}).items():
            for record in records:
                tables[table].append(
                    {"model_id": each.model_id, "procedure_id": each.procedure_id, "status": each.status, **record}
                )
    return tables


def _write(path: Path, table: pa.Table) -> int:
    """Write a Parquet file, and return its checksum."""
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd", write_page_checksum=True)
    write_atomically(path, content.getvalue())
    return zlib.crc32(content.getvalue())
