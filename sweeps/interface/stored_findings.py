"""Read the failures that a study has stored, and give them in the data's own units."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from analysis.results.folder import ResultFolder
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS
from analysis.results.table import plain_text
from analysis.results.wording import counted, listed
from dlqa_core.auditing.pairs import with_columns
from dlqa_core.data.images import Data, Images
from dlqa_core.data.table import Table
from dlqa_core.experiments import image_examples
from dlqa_core.experiments.base import Experiment, FailureExperiment
from dlqa_core.experiments.discrimination import PAIR_FINDINGS
from sweeps.interface.stored_models import class_labels, in_own_units

log = logging.getLogger(__name__)

_CELL = [*MODEL_COLUMNS, *PROCEDURE_COLUMNS]
_NAMES = [*(name for name in _CELL if name != "kind"), "run"]


def read_findings(folder: ResultFolder, cells: pd.DataFrame, runs: Any, data: Data) -> pd.DataFrame:
    """Return the findings of some cells of one dataset: all of them where all were kept, and otherwise the sample."""
    _warn_of_gaps(folder, cells)
    wanted = pd.MultiIndex.from_frame(plain_text(cells[_CELL]))

    def keep(records: pd.DataFrame) -> pd.Series:
        is_wanted = pd.Series(pd.MultiIndex.from_frame(plain_text(records[_CELL])).isin(wanted), records.index)
        return is_wanted if runs is None else is_wanted & records["run"].isin(np.ravel(runs))

    names = (image_examples.FINDINGS, image_examples.SAMPLES) if isinstance(data, Images) else (PAIR_FINDINGS, "pairs")
    every, sample = (plain_text(folder.samples(name, keep).reindex(columns=_columns(name))) for name in names)
    _warn_of_lost_files(folder, keep, every)
    sample = sample[~pd.MultiIndex.from_frame(sample[_NAMES]).isin(pd.MultiIndex.from_frame(every[_NAMES]))]
    if isinstance(data, Images):
        return _images(data, pd.concat([every, sample], ignore_index=True))
    return _pairs(data, every, sample)


def _columns(table: str) -> list[str]:
    own = {PAIR_FINDINGS: ["queries", "is_positive", "codes", "twin_codes"], "pairs": ["query", "prediction", "codes"]}
    return [*_NAMES, *own.get(table, ["query", "source", "expected", "prediction", "seed", "image"])]


def _warn_of_gaps(folder: ResultFolder, cells: pd.DataFrame) -> None:
    """Say which experiments kept less than all, since a short list could pass for a model with few faults."""
    kinds = [name for name, kind in Experiment.available().items() if issubclass(kind, FailureExperiment)]
    searching = set(cells.loc[cells["kind"].isin(kinds), "experiment"])
    if partial := searching & _partly_kept(folder):
        log.warning("Not every finding of %s was kept. `findings: all` keeps them.", listed(sorted(partial)))
    if not searching:
        log.warning("Only experiments of the kinds %s keep findings.", listed(kinds))
    if not cells["done"].all():
        log.warning("%s of these cells failed or are not done.", f"{(~cells['done']).sum():,}")


def _warn_of_lost_files(folder: ResultFolder, keep: Callable[[pd.DataFrame], pd.Series], every: pd.DataFrame) -> None:
    """Say how many runs counted failures and were to keep them all, but have none in the folder."""
    rows = folder.results[folder.results["measure"].isin(["idis", "failures"])]
    rows = plain_text(rows[keep(rows) & (rows["value"] > 0) & ~rows["experiment"].isin(_partly_kept(folder))])
    if lost := (~pd.MultiIndex.from_frame(rows[_NAMES]).isin(pd.MultiIndex.from_frame(every[_NAMES]))).sum():
        log.warning(
            "The findings of %s are missing from the folder. `dlqa run` computes them again.", counted(lost, "run")
        )


def _partly_kept(folder: ResultFolder) -> set[str]:
    entries = (each for member in folder.members for each in member.experiments.items())
    return {alias for alias, entry in entries if entry.get("findings") != "all"}


def _pairs(table: Table, every: pd.DataFrame, sample: pd.DataFrame) -> pd.DataFrame:
    """Return two consecutive rows for each pair. `every` has a record for each run, and `sample` one for each row."""
    width, counts = len(table.columns), np.array([len(each) for each in every["queries"]], int)
    codes = [np.zeros((0, width), np.int16)]
    for own, twins, count in zip(every["codes"], every["twin_codes"], counts, strict=True):
        both = own.reshape(width, count).T.repeat(2, axis=0)
        both[1::2, list(table.sensitive)] = twins.reshape(-1, count).T
        codes.append(both)
    firsts = np.concatenate([np.zeros(0, bool), *every["is_positive"]])
    classes = [np.column_stack([firsts, ~firsts]).ravel(), sample["prediction"] == table.label.words[1]]
    queries = np.concatenate([np.zeros(0), *every["queries"]]).repeat(2), sample["query"].to_numpy(float)
    names = pd.concat([every[_NAMES].iloc[np.arange(len(every)).repeat(2 * counts)], sample[_NAMES]])
    rows = table.decode(np.vstack([*codes, *sample["codes"]]))
    added = {
        "pair": np.arange(len(rows)) // 2 + 1,
        "prediction": class_labels(table)[np.concatenate(classes).astype(int)],
        **{name: names[name].infer_objects().array for name in _NAMES},
        "query": pd.array(np.concatenate(queries), "Int64"),
    }
    return with_columns(rows, added)


def _images(data: Images, records: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each failing `image`, beside the `seed` that it was made from, if any."""
    labels = dict(zip(data.label.words, class_labels(data).tolist(), strict=True))
    columns: dict[str, Any] = {
        name: [each if each is None else in_own_units(data, each.reshape(data.input_shape)) for each in records[name]]
        for name in ("image", "seed")
    }
    columns |= {name: [labels.get(each, each) for each in records[name]] for name in ("expected", "prediction")}
    shown = ["image", "seed", "source", "expected", "prediction", *_NAMES, "query"]
    return records.assign(**columns).infer_objects().astype({"query": "Int64"})[shown]
