"""Tell tables from images, and read a table together with the roles of its columns."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import is_image_source
from dlqa_core.data.table_files import Format
from dlqa_core.data.user_table import UserTable
from sweeps.single_model.roles import ColumnRoles


def holds_images(data: str, *, for_tables: Mapping[str, Any], for_images: Mapping[str, Any]) -> bool:
    """Return whether `data` holds images, and refuse any option that was given for the other kind of data."""
    path = Path(data).expanduser()
    is_images = is_image_source(data)
    if not is_images and not path.exists():
        if not path.suffix and len(path.parts) == 1:
            raise unknown("file, folder or set of images", data, IMAGE_SETS)
        raise InputError(f"There is no file or folder {path}.")
    for name, value in (for_tables if is_images else for_images).items():
        if value not in (None, [], ()):
            kinds = ("tables", "images") if is_images else ("images", "a table")
            raise InputError(f"--{name.replace('_', '-')} is for {kinds[0]}, but {data} holds {kinds[1]}.")
    return is_images


def table_options(roles: ColumnRoles, form: Format) -> dict[str, Any]:
    """Return the options that make no sense for images."""
    return {"positive": roles.positive, "drop": roles.drop, "freeze": roles.freeze, **dataclasses.asdict(form)}


def read_with_roles(
    data: str, form: Format, roles: ColumnRoles, swap: Sequence[str] = ()
) -> tuple[UserTable, dict[str, Any]]:
    """Return the table, and the arguments of `audit` that describe its columns. `swap` has texts like `COL:FILE`."""
    if not roles.sensitive and not swap:
        raise InputError("A table needs --sensitive.")
    named = [each.rpartition(":")[0] or each for each in roles.sensitive]
    expected = [*filter(None, [roles.label]), *named, *(each.partition(":")[0] for each in swap), *roles.drop]
    table = UserTable.of_file(Path(data).expanduser(), form, expected)
    cuts = dict(_with_cuts(each, table.names) for each in roles.sensitive)
    terms = dict(_with_file(each, table.names) for each in swap)
    return table, roles._asdict() | {"sensitive": list(cuts), "cuts": cuts, "swap": terms}


def _with_file(given: str, columns: Sequence[str]) -> tuple[str, str]:
    """Split text such as `review:terms.csv` into a column and a file, either of which may hold a colon."""
    name = max((each for each in columns if given.startswith(f"{each}:")), key=len, default=given.partition(":")[0])
    if not name or not given[len(name) + 1 :]:
        raise InputError(f"--swap {given!r} should be a column and a file of terms, as in review:terms.csv.")
    return name, given[len(name) + 1 :]


def _with_cuts(given: str, columns: Sequence[str]) -> tuple[str, list[float] | str]:
    """Split text such as `age:25,65` into a column and its cut points, unless a column has that very name."""
    name, _, cuts = given.rpartition(":")
    if not name or given.casefold() in map(str.casefold, columns):
        return given, []
    if cuts == "each":
        return name, cuts
    with contextlib.suppress(ValueError):
        if all(map(math.isfinite, points := [float(each) for each in cuts.split(",")])):
            return name, points
    raise InputError(f"--sensitive {given!r} should be a column, or a column and its cut points, as in age:25,65.")
