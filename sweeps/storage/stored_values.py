"""Read a cell's values back from the store, for the decisions that rest on them."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from analysis.results import landscape
from analysis.results.layout import Layout

# By measure and run. Undefined values are left out.
Values = dict[str, dict[int, float]]

_MOST_PARTS_KEPT = 64


class StoredValues:
    """Remember which parts hold each cell, and keep the latest of them in memory once they are read."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._parts: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._read = functools.lru_cache(_MOST_PARTS_KEPT)(_read)

    def note(self, part: Path, cells: Iterable[Sequence[Any]]) -> None:
        """Remember that a part holds rows of these cells."""
        for cell in dict.fromkeys((model_id, procedure_id) for model_id, procedure_id, *_ in cells):
            self._parts[cell].append(part)

    def of(self, model_id: str, procedure_id: str, runs: int) -> Values:
        """Return the finite final values of a cell's first `runs`, with those derived from landscape samples."""
        parts, values = self._parts.get((model_id, procedure_id), []), defaultdict[str, dict[int, float]](dict)
        own = (pc.field("model_id") == model_id) & (pc.field("procedure_id") == procedure_id) & (pc.field("run") < runs)
        rows = [row for part in parts for row in self._read(part).filter(own).to_pylist()]
        files = [path for part in parts if (path := self._layout.samples(landscape.SAMPLES) / part.name).exists()]
        if files and len(samples := pa.concat_tables([_read(path).filter(own) for path in files])):
            rows += landscape.landscape_rows(samples)
        for row in sorted(rows, key=lambda row: row["run"]):
            if row.get("step") is None and row.get("value") is not None and math.isfinite(row["value"]):
                values[row["measure"]][row["run"]] = row["value"]
        return values


def _read(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)
