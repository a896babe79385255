"""Stored records name their cell by two identities. This module finds those cells in the current study."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

IDS = ["model_id", "procedure_id"]


class CellLookup:
    """A lookup pairs stored records with the `cells` of a study, whose text columns are categorical."""

    def __init__(self, cells: pd.DataFrame) -> None:
        self.cells = cells

    def match(self, stored: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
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
            for name in IDS
        )
        return np.where(procedure >= 0, model * 2**32 + procedure, -1)
