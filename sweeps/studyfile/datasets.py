"""Read the `datasets` of a study file."""

from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.base.errors import InputError, Place, at, require, unknown
from dlqa_core.base.local_paths import LocalPath
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.declaration import Partition, cut_at
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import is_image_source
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.regression import Task
from dlqa_core.data.table_files import Format
from sweeps.studyfile.entries import alias_of, spelled_out
from sweeps.studyfile.study import DatasetEntry
from sweeps.studyfile.values import as_list, build, convert, default_alias, field_types, refuse_unknown_keys

_TASK: dict[str, Any] = {"task": Task, "error_threshold": float, "rotate": float, "classes": tuple[str, ...]}
_CHANGES = ("sensitive", "drop", "freeze", "max_rows", "task", "error_threshold")
_IMAGE_CHANGES = ("label", "sensitive", "max_rows", *field_types(ImageFormat), *_TASK)
_OWN_FILE = ("path", "label", "positive", "one_hot", *field_types(Format))


def read_dataset(entry: object, place: Place, folder: Path) -> DatasetEntry:
    """Read one entry of `datasets`.

    A table takes these keys:

    - `name` is a known dataset, or any name for your own file.
    - `sensitive` lists the sensitive columns, in place of the dataset's own. Only a search for discrimination needs
      any. `{name: age, cuts: [25, 65]}` cuts a number into bands, each of which includes its upper end. A number with
      over ten values and no `cuts` is cut at its median.
    - `drop` lists columns to leave out, and `freeze` those that generators take from a real row and never change.
    - `max_rows` keeps a random sample of that size, stratified by label.
    - `task: regression` makes the label a number to predict. A prediction is a fault if its mean absolute error passes
      `error_threshold`, in the target's units. By default that is an eighth of the training targets' range.
    - `path` names your own file, relative to the study file. `label` is its label column, and `positive` the value that
      is the positive class, or a rule such as `'>=70'`. All other values are negative.
    - `one_hot: true` codes each group of one-hot columns as one column, so that generated rows are possible. `dlqa
      plan` warns where this key, `text` or `missing` would change how your file is read.
    - `frame` is a DataFrame in place of `path`, in Python. The result folder's `study.yaml` names its stored codes
      instead, as `coded`.

    Images take `name`, `path`, `max_rows`, `task` and `error_threshold`, and these:

    - `label` and `sensitive` name other arrays of an `.npz` file.
    - `classes` keeps only those classes. The others can serve as outliers.
    - `rotate` turns each image by up to that many degrees either way, and makes the angle the target of a regression.
    """
    if isinstance(entry, dict) and "path" in entry:
        entry = {"name": Path(str(entry["path"])).name.split(".")[0]} | entry
    if isinstance(entry, dict) and entry.keys() & {"frame", "coded"}:
        entry = {"name": "data"} | entry
    given = {key: value for key, value in spelled_out(entry).items() if value is not None}
    name, path, coded = given["name"], None, None
    frame = given.pop("frame", None)
    if frame is not None and (not isinstance(frame, pd.DataFrame) or "path" in given):
        raise InputError("`frame` takes a pandas DataFrame, in place of a `path`.", "frame")
    if "path" in given:
        path = (folder / Path(_field(given, "path", str)).expanduser()).resolve()
    elif "coded" in given:
        refuse_unknown_keys(given, ["name", "alias", "coded"])
        coded = (folder / _field({"coded": given.pop("coded")}, "coded", str)).resolve()
    elif frame is None and name not in CATALOGUE and name not in IMAGE_SETS:
        raise unknown("dataset", name, [*CATALOGUE, *IMAGE_SETS])
    is_own = path is not None or frame is not None
    is_images = is_image_source(path) if path else name in IMAGE_SETS and not (is_own or coded)
    changes, of_own_file = (_IMAGE_CHANGES, ("path",)) if is_images else (_CHANGES, _OWN_FILE)
    needed = ("label",) if given.get("task") == "regression" else ("label", "positive")
    if is_own and not is_images and (lacking := " and ".join(f"`{key}`" for key in needed if key not in given)):
        if path and not path.exists() and not path.suffix:
            raise InputError(f"There is no folder {path}.", "path")
        raise InputError(f"A dataset with a `{'path' if path else 'frame'}` also needs {lacking}.")
    refuse_unknown_keys(given, ["name", "alias", *changes, *of_own_file])
    if not is_own and (own := [key for key in of_own_file if key in given]):
        raise InputError(f"`{own[0]}` is only for your own file, which you give with `path`.", own[0])
    sensitive = _sensitive(given["sensitive"]) if "sensitive" in given else None
    if is_images and sensitive and (len(sensitive) > 1 or not isinstance(sensitive[0], str)):
        raise InputError("Images have one sensitive attribute, and it cannot be cut.", "sensitive")
    alias = alias_of(given, name if is_own else default_alias(name, {k: given[k] for k in changes if k in given}))
    return DatasetEntry(
        alias=alias,
        resolved=given | {"alias": alias} | ({"path": LocalPath(path)} if path else {}),
        place=place,
        name=name,
        modality="images" if is_images else "tables",
        sensitive=sensitive,
        drop=_columns(given, "drop"),
        freeze=_columns(given, "freeze"),
        max_rows=_field(given, "max_rows", int | None),
        path=path,
        form=build(Format, given | {key: _words(given, key) for key in ("text", "missing")}, other_keys=given),
        label=_field(given, "label", str | None) or "",
        positive=given.get("positive"),
        one_hot=bool(_field(given, "one_hot", bool | None)),
        image_format=build(ImageFormat, given, other_keys=given),
        task={key: _field(given, key, kind) for key, kind in _TASK.items() if key in given},
        frame=frame,
        coded=coded,
    )


def _field(given: dict[str, Any], key: str, annotation: Any) -> Any:
    with at(key):
        return convert(given.get(key), annotation, key)


def _words(given: dict[str, Any], key: str) -> list[str]:
    """Return a key's values as text, also where YAML has made numbers of them."""
    return [str(each) for each in as_list(given[key])] if given.get(key, []) != [] else []


def _columns(given: dict[str, Any], key: str) -> tuple[str, ...]:
    """Read the column names under `key`, where one name may stand for a list of one."""
    names = given.get(key, [])
    return _field({key: names if isinstance(names, list) else [names]}, key, tuple[str, ...])


def _sensitive(given: object) -> tuple[str | Partition, ...]:
    """Read the sensitive columns, each of which is a name or a name with cut points."""
    columns: list[str | Partition] = []
    with at("sensitive"):
        for index, entry in enumerate(as_list(given)):
            with at(index):
                column = spelled_out(entry if isinstance(entry, dict) else str(entry))
                refuse_unknown_keys(column, ["name", "cuts"])
                columns.append(cut_at(column["name"], _cuts(column["cuts"])) if "cuts" in column else column["name"])
    return tuple(columns)


def _cuts(given: object) -> list[float]:
    with at("cuts"):
        cuts = convert(as_list(given), list[float], "cuts")
    require(cuts == sorted(set(cuts)), "cuts", "in rising order", given)
    return cuts
