"""Build a study's long table from the files of its store."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from analysis.results import landscape
from analysis.results.cells import IDS, CellLookup
from analysis.results.layout import COLUMNS, ROW_SCHEMA
from analysis.results.parts import read_files

_PARTS_AT_ONCE, _READING_THREADS = 100, 4
_TEXT_COLUMNS = [field.name for field in ROW_SCHEMA if field.type == pa.string()]


class LongTableReader:
    """The reader joins the stored rows, and those computed from landscape samples, to the names of their cells."""

    def __init__(
        self, lookup: CellLookup, procedures: list[dict[str, Any]], parts: list[Path], landscapes: list[Path]
    ) -> None:
        self._lookup, self._cells, self._procedures = lookup, lookup.cells, procedures
        self._parts, self._landscapes = parts, landscapes

    def read(self, controls: Sequence[str]) -> pd.DataFrame:
        """Return the long table in the study's order. `controls` names the generators that are not ranked."""
        stored = self._stored_rows()
        order = np.lexsort((stored["run"], stored["cell"]))
        # Column by column, so that the table is never held twice.
        columns = {name: stored.pop(name).take(order) for name in list(stored)}
        cell, columns["run"] = columns.pop("cell"), columns["run"].astype(np.int64)
        known = {each["procedure_id"]: each.get("experiment_id", "") for each in self._procedures}
        of_cells = self._cells.assign(
            control=self._cells["generator"].isin(controls),
            experiment_id=self._cells["procedure_id"].astype("str").map(known).astype("str").astype("category"),
        )
        columns["better"] = self._directions(cell, columns["measure"])
        names = [*COLUMNS, "better", "control", "model_id", "experiment_id"]
        table = {name: columns[name] if name in columns else of_cells[name].array.take(cell) for name in names}
        return pd.DataFrame(table, copy=False)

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
        cell, record = self._lookup.match(stored)
        columns = {name: own.array.take(record) for name, own in stored.drop(columns=IDS).items()}
        return columns | {"cell": pd.array(cell, "int32")}

    def _directions(self, cell: NDArray[np.int32], measure: pd.Categorical) -> pd.Categorical:
        """Return whether a higher or a lower value is better, for each row of these cells and measures."""
        kinds, procedures = ["higher", "lower", "neither"], self._cells["procedure_id"].cat
        table = np.full((len(procedures.categories), len(measure.categories)), kinds.index("neither"), np.int8)
        for each in self._procedures:
            for own in (own for own in each["measures"] if own["better"] and own["name"] in measure.categories):
                at = procedures.categories.get_loc(each["procedure_id"]), measure.categories.get_loc(own["name"])
                table[at] = kinds.index(own["better"])
        return pd.Categorical.from_codes(table[procedures.codes.to_numpy()[cell], measure.codes], kinds)

    def _landscape_files(self) -> list[list[Path]]:
        """Return the files of landscape samples, model by model, as all would not fit in memory."""
        by_model = defaultdict(list)
        for path in self._landscapes:
            if (keys := read_files([path], [], columns=["model_id"])) is not None:
                by_model[keys["model_id"][0].as_py()].append(path)
        return [by_model[each] for each in self._cells["model_id"].unique() if each in by_model]

    @cached_property
    def _landscape_runs(self) -> dict[tuple[str, str], int]:
        return self._cells[self._cells["kind"] == landscape.KIND].groupby(IDS)["runs"].max().to_dict()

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


def _joined(pieces: list[Any]) -> Any:
    """Concatenate the arrays of one column."""
    if isinstance(pieces[0], pd.Categorical):
        return pd.api.types.union_categoricals([each.set_categories(each.categories.astype("str")) for each in pieces])
    joined = pd.concat(map(pd.Series, pieces), ignore_index=True)
    return joined.array if isinstance(joined.dtype, pd.Int64Dtype) else joined.to_numpy()


def _as_categories(rows: pa.Table) -> pa.Table:
    return pa.table(
        {name: rows[name].dictionary_encode() if name in _TEXT_COLUMNS else rows[name] for name in ROW_SCHEMA.names}
    )
