"""Join result folders, as if one study had made them all."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from analysis.errors import ResultsError
from analysis.results.folder import ResultFolder, in_order
from analysis.results.layout import KEY, MODEL_COLUMNS, PROCEDURE_COLUMNS
from analysis.results.table import described, plain_text

_CELL = [*MODEL_COLUMNS, *PROCEDURE_COLUMNS]
# These keys of an experiment say what takes part in it and what is stored, and change no value.
_NO_CONDITIONS = {"generators", "outliers", "metrics", "datasets", "models", "sweep", "findings", "naturalness"}


class JoinedFolders(ResultFolder):
    """Joined folders read like one. A row that several have counts once, and a name must mean the same in all."""

    def __init__(self, folders: Sequence[ResultFolder]) -> None:
        self._members, first = list(folders), folders[0]
        self.path, self.layout, self.searches = first.path, first.layout, []
        for folder in (each for each in folders if each.searches):
            raise ResultsError(f"{folder.path} holds a search, which chose its models by their values. Open it alone.")
        _require_same_meanings(folders)
        self.index = first.index | {
            "name": " + ".join(dict.fromkeys(each.index["name"] for each in folders)),
            "datasets": {alias: identity for each in folders for alias, identity in each.index["datasets"].items()},
            "contexts": self._merged("contexts", ["context"]),
            "mitigations": self._merged("mitigations", ["model"]),
            "models": self._merged("models", MODEL_COLUMNS),
            "procedures": self._merged("procedures", ["dataset", "model", *PROCEDURE_COLUMNS]),
        }
        environments = {str(own): own for each in folders for own in each.manifest["environments"]}
        self.manifest = first.manifest | {
            "datasets": {key: about for each in folders for key, about in each.manifest["datasets"].items()},
            "environments": list(environments.values()),
        }
        self.experiments = {alias: entry for each in folders for alias, entry in each.experiments.items()}
        self.results = self.conventions.attach_to(self._joined_rows())

    @property
    def members(self) -> list[ResultFolder]:
        return self._members

    def _merged(self, key: str, names: list[str]) -> list[dict[str, Any]]:
        entries = (entry for each in self.members for entry in each.index.get(key, []))
        return list({tuple(entry[name] for name in names): entry for entry in entries}.values())

    def _joined_rows(self) -> pd.DataFrame:
        rows = _stacked(each.results for each in self.members)
        distinct = rows[rows["measure"] != "seconds"].drop_duplicates([*KEY, "value"])
        if len(clashes := distinct[distinct.duplicated(KEY)]):
            raise ResultsError(
                f"The folders clash: {len(clashes):,} rows have the same names and other values, such as "
                f"{described(clashes.iloc[0])}. Give what differs another `alias`, and run its study again."
            )
        return rows.drop_duplicates(KEY, ignore_index=True)

    @cached_property
    def progress(self) -> pd.DataFrame:
        cells = _stacked(each.progress for each in self.members).sort_values("done", ascending=False, kind="stable")
        return cells.drop_duplicates(_CELL).sort_index(ignore_index=True)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return self.progress.drop(columns=["done", "failed", "status"])

    @cached_property
    def failures(self) -> pd.DataFrame:
        failed = _stacked(each.failures for each in self.members).drop_duplicates(_CELL)
        return plain_text(failed).merge(plain_text(self.progress.loc[self.progress["failed"], _CELL]))

    def samples(self, name: str, keep: Callable[[pd.DataFrame], pd.Series] | None = None) -> pd.DataFrame:
        tables = [each.samples(name, keep) for each in self.members]
        if not (filled := [own.assign(folder=at) for at, own in enumerate(tables) if len(own)]):
            return tables[0]
        records = pd.concat(map(plain_text, filled), ignore_index=True)
        is_first = records["folder"] == records.groupby([*_CELL, "run"])["folder"].transform("min")
        records = records[is_first].drop(columns="folder").reset_index(drop=True)
        return records.assign(**in_order(records[_CELL]))


def _stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return in_order(pd.concat(map(plain_text, tables), ignore_index=True))


def _require_same_meanings(folders: Sequence[ResultFolder]) -> None:
    seen: dict[Hashable, tuple[object, ResultFolder]] = {}
    for folder in folders:
        for key, what, meaning in _meanings(folder):
            known, other = seen.setdefault((key, what), (meaning, folder))
            if known != meaning and other is not folder:
                raise ResultsError(
                    f"{other.path} and {folder.path} clash: {what} is not the same in both. Give different things "
                    "different names with `alias`, and run the study again, which computes nothing anew."
                )


def _meanings(folder: ResultFolder) -> Iterator[tuple[Hashable, str, object]]:
    """Yield each name that a folder uses: a key, the words for it, and what it stands for."""
    index = folder.index
    for alias, identity in index["datasets"].items():
        yield None, f"the dataset {alias}, or its split,", identity
        yield (
            identity,
            "the name of a dataset",
            sorted(key for key, own in index["datasets"].items() if own == identity),
        )
    for each in index["contexts"]:
        yield None, f"the context {each['context']}", each["name"]
    for each in index["models"]:
        yield None, f"the model {' / '.join(str(each[name]) for name in MODEL_COLUMNS)}", each["model_id"]
    for alias, entry in folder.experiments.items():
        for key in entry.keys() - _NO_CONDITIONS:
            yield None, f"`{key}` of the experiment {alias}", entry[key]
    for each in index["procedures"]:
        # Images have other methods under the same names, and what is kept of the findings is part of the identity.
        is_images = "shape" in folder.manifest["datasets"][index["datasets"][each["dataset"]]]
        kept = folder.experiments.get(each["experiment"], {}).get("findings", "sample")
        names = " / ".join(filter(None, (each[name] for name in PROCEDURE_COLUMNS[1:])))
        yield (is_images and each["dataset"], kept), f"the method {names}", each["procedure_id"]
        if "methods_id" in each:  # an earlier release did not store it
            yield is_images and each["dataset"], f"the method {names}", each["methods_id"]
