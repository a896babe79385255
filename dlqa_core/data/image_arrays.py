"""Read images from `.npz` and `.npy` files, under the names that people usually give their arrays."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.raw_images import LABEL, MOST_BYTES, ImageFormat, RawImages, as_pixels

_IMAGES = ("x", "images", "image", "imgs", "data", "inputs", "arr_0")
_LABELS = ("y", "labels", "label", "targets", "target", "arr_1")
# In the order of preference as the test split.
TEST_SPLITS = ("test", "testing", "val", "valid", "validation")
TRAINING_SPLITS = ("train", "training")
_SPLIT = "|".join([*TRAINING_SPLITS, *TEST_SPLITS])
_NAMED_BY_SPLIT = re.compile(rf"(?:({_SPLIT})_(.+)|(.+)_({_SPLIT}))")

Arrays = Mapping[str, NDArray[Any]]


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Return a file's arrays by name, without ever unpickling. The one array of an `.npy` file is called `x`."""
    try:
        is_archive = zipfile.is_zipfile(path)
        if is_archive:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if (size if is_archive else path.stat().st_size) > MOST_BYTES:
            raise ValueError(f"it holds more than {MOST_BYTES >> 30} GB")
        with path.open("rb") as file:
            if not is_archive and file.read(6) != b"\x93NUMPY":
                raise ValueError("it is not a whole .npz or .npy file")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            arrays = dict(loaded) if is_archive else {"x": loaded}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds Python objects, which can run code as they load" if "pickle" in str(error) else error
        raise InputError(f"Cannot read {path}: {cause}. Save plain arrays with numpy.savez.") from error
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def raw_images_from_arrays(arrays: Arrays, image_format: ImageFormat) -> RawImages:
    """Find the images, their annotations and any training and test split among the arrays, by their names."""
    arrays = {name.casefold(): array for name, array in arrays.items()}
    splits = _by_split(arrays)
    # A split with no labels cannot serve for testing beside one that has them.
    usable = {name: split for name, split in splits.items() if LABEL in split} or splits
    sides = (next((name for name in names if name in usable), None) for names in ((*TRAINING_SPLITS, ""), TEST_SPLITS))
    if not (chosen := [name for name in sides if name is not None]):
        raise InputError(
            "No array is called x, images or x_train, so it is unclear which holds the images. "
            f"There are: {', '.join(arrays) or 'none'}."
        )
    parts = [splits[name] for name in chosen]
    if len({part["x"].shape[1:] for part in parts}) > 1:
        raise InputError(f"The training and test images differ in shape: {[part['x'].shape for part in parts]}.")
    counts = [len(part["x"]) for part in parts]
    annotations = {
        name: np.concatenate([_one_per_row(part[name]) for part in parts])
        for name in parts[0]
        if name != "x" and all(name in part and part[name].ndim in (1, 2) for part in parts)
    }
    for part in parts:
        if LABEL in part and part[LABEL].shape[:1] != part["x"].shape[:1]:
            raise InputError(f"There are {len(part['x']):,} images, but the labels are shaped {part[LABEL].shape}.")
    words = {name: arrays.get("class_names" if name == LABEL else f"{name}_names") for name in annotations}
    return RawImages(
        as_pixels(np.concatenate([part["x"] for part in parts]) if len(parts) > 1 else parts[0]["x"], image_format),
        np.concatenate([np.arange(count) for count in counts]).astype(str),
        {name: values for name, values in annotations.items() if len(values) == sum(counts)},
        {name: tuple(map(str, each.ravel().astype(str))) for name, each in words.items() if each is not None},
        np.repeat([False, True], counts) if len(parts) > 1 else None,
        tuple(
            f"The images of the split {name or 'with no name'} are not used." for name in splits if name not in chosen
        ),
    )


def _by_split(arrays: Arrays) -> dict[str, dict[str, NDArray[Any]]]:
    """Group the arrays by split, and keep the splits that have images, which are then called `x`.

    An array whose name has no split belongs to the split ''.
    """
    splits: dict[str, dict[str, NDArray[Any]]] = {}
    for name, array in arrays.items():
        match = _NAMED_BY_SPLIT.fullmatch(name)
        split, what = (match[1] or match[4], match[2] or match[3]) if match else ("", name)
        if array.ndim > 1 and (what in _IMAGES or len(arrays) == 1):
            what = "x"
        elif what in _LABELS:
            what = LABEL
        splits.setdefault(split, {}).setdefault(what, array)
    return {name: split for name, split in splits.items() if "x" in split and split["x"].ndim > 1}


def _one_per_row(values: NDArray[Any]) -> NDArray[Any]:
    """Turn one-hot rows, or a single column, into one value per row. Other arrays stay as they are."""
    is_one_hot = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "buif"
    if is_one_hot and ((values == 1).sum(axis=1) == 1).all() and np.count_nonzero(values) == len(values):
        return values.argmax(axis=1)
    return values[:, 0] if values.shape[1:] == (1,) else values
