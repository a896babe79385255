"""Load a known set of images, or the user's own files, as `Images`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, at, require, unknown
from dlqa_core.base.identity import random_stream
from dlqa_core.data.coding import Column
from dlqa_core.data.fetching import data_root
from dlqa_core.data.image_arrays import raw_images_from_arrays, read_arrays
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.images import Images
from dlqa_core.data.names import match_name
from dlqa_core.data.raw_images import LABEL, ImageFormat, RawImages
from dlqa_core.data.regression import Regression, Task, as_targets, bands, is_regression
from dlqa_core.data.splitting import TRAINING_SHARE, stratified_split
from dlqa_core.data.table import Split

MOST_CLASSES = 10_000
_GREY_EPSILON, _COLOUR_EPSILON = 0.1, 0.03


def is_image_source(source: str | Path) -> bool:
    """Return whether a source is a known set of images, an array file, or a folder that is not a Parquet dataset."""
    path = Path(source).expanduser()
    if path.is_dir():
        return not any(next(path.glob(f"{'*=*/' * depth}*.parquet"), None) for depth in range(4))
    return path.suffix.lower() in (".npz", ".npy") or (source in IMAGE_SETS and not path.exists())


def load_images(
    source: str | Path,
    *,
    root: str | Path | None = None,
    label: str | None = None,
    sensitive: str | None = None,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    max_rows: int | None = None,
    task: Task = "classification",
    error_threshold: float | None = None,
    rotate: float | None = None,
    classes: Sequence[str | int] | None = None,
    seed: int = 0,
) -> Images:
    """Load a set that `dlqa list` names, a folder with a subfolder per class, or an `.npz` file.

    `label` and `sensitive` name other arrays of the file, such as `age` and `race` in `fairface`. With `rotate`, each
    image is turned by up to that many degrees either way, and the task is the regression of that angle. `classes` keeps
    only the classes that it lists.

    PNG, JPEG, BMP, GIF, TIFF, WebP, AVIF and PPM files are read. An image with an EXIF orientation is turned upright,
    and transparency becomes white. An unreadable image or an empty class folder is named in a note, and so is a split
    with no labels, which is left out.

    In an `.npz` file, channels may come first, last or not at all, and square images may be flat. Labels are whole
    numbers, one-hot rows or text, and `class_names` may name them. Numbers from 0 stay as they are, as the positions of
    a model's outputs. Arrays of Python objects are refused.
    """
    image_format = ImageFormat(size=size, channels=channels, bounds=bounds)
    raw = read_raw_images(source, image_format, root, labelled=rotate is None)
    if rotate is not None:
        from dlqa_core.data.rotating import with_angles

        require(label is None, "label", "left out with `rotate`", label)
        raw, task = with_angles(raw, rotate, seed), "regression"
    images = images_from(
        raw, image_format, source, label, sensitive, max_rows, seed, task=task, error_threshold=error_threshold
    )
    with at("classes"):
        return images if classes is None else _only_classes(images, classes)


def _only_classes(images: Images, classes: Sequence[str | int]) -> Images:
    """Keep only `classes`, renumbered in the order given. The others' test images are kept aside, as outliers."""
    words = tuple(match_name("class", str(each), images.label.words) for each in classes)
    if images.regression or not 2 <= len(set(words)) == len(words):
        raise InputError("Name two or more different classes.")
    places = np.array([words.index(word) if word in words else -1 for word in images.label.words], dtype=np.int16)
    train, test = (Split(each.inputs, places[each.labels], each.groups) for each in (images.train, images.test))
    return dataclasses.replace(
        images,
        label=Column(images.label.name, words, words),
        train=train.take(np.flatnonzero(train.labels >= 0)),
        test=test.take(np.flatnonzero(test.labels >= 0)),
        test_names=images.test_names[test.labels >= 0],
        left_out=test.inputs[test.labels < 0],
    )


def read_raw_images(
    source: str | Path,
    image_format: ImageFormat,
    root: str | Path | None = None,
    *,
    labelled: bool = True,
    keeps_depth: bool = False,
) -> RawImages:
    """Read the images of a known set, a folder or an array file.

    A `source` given as text is first taken for the name of a known set, and a `Path` never is.
    """
    if source in IMAGE_SETS:
        return raw_images_from_arrays(IMAGE_SETS[str(source)].arrays(data_root(root)), image_format)
    path = Path(source).expanduser()
    if path.is_dir():
        from dlqa_core.data.image_folders import read_folder

        return read_folder(path, image_format, labelled=labelled, keeps_depth=keeps_depth)
    if isinstance(source, str) and not path.suffix and len(path.parts) == 1:
        raise unknown("set of images", source, IMAGE_SETS)
    return raw_images_from_arrays(read_arrays(path), image_format)


def images_from(
    raw: RawImages,
    image_format: ImageFormat,
    source: str | Path,
    label: str | None = None,
    sensitive: str | None = None,
    max_rows: int | None = None,
    seed: int = 0,
    *,
    only_to_test: bool = False,
    task: Task = "classification",
    error_threshold: float | None = None,
) -> Images:
    """Make a dataset from raw images, by coding their labels and splitting them into training and test images.

    With `only_to_test`, a source with no split of its own is not split: both parts are the whole.
    """
    known = IMAGE_SETS.get(source)  # type: ignore[arg-type]
    if label is None and LABEL not in raw.annotations:
        others = f" Name the right one as the label: {', '.join(raw.annotations)}." if raw.annotations else ""
        raise InputError(f"The images have no labels: no array is called y, labels or y_train.{others}")
    with at("label"):
        name, targets = match_name("array", label or LABEL, raw.annotations), None
        if is_regression(task, error_threshold):
            targets = as_targets(name, raw.annotations[name])
            words = tuple(f"{name} {at}" for at in range(targets.shape[1])) if targets.shape[1] > 1 else (name,)
            label_column, labels = Column(name, words, words), bands(targets, targets).astype(np.int16)
        else:
            label_column, labels = coded(raw, name)
        if targets is None and len(np.unique(labels)) < 2 and not only_to_test:
            raise InputError("All the images are of one class.")
    attribute, groups = None, None
    if sensitive := sensitive or (known.sensitive if known and known.sensitive != label_column.name else None):
        with at("sensitive"):
            attribute, groups = coded(raw, sensitive)
            if attribute.name == label_column.name or len(np.unique(groups)) < 2:
                raise InputError(f"The sensitive attribute {sensitive!r} must have two values, and not be the label.")

    random = random_stream("split", seed)
    if raw.is_test is not None:
        train, test = (random.permutation(np.flatnonzero(raw.is_test == side)) for side in (False, True))
    elif only_to_test:
        train = test = random.permutation(len(labels))
    else:
        train, test = stratified_split(labels, TRAINING_SHARE, random)
    if max_rows is not None and max_rows < len(labels):
        require(max_rows > 0, "max_rows", "positive", max_rows)
        train, test = (
            rows[stratified_split(labels[rows], max_rows / len(labels), random)[0]] for rows in (train, test)
        )
    if not len(test) or (len(train) < 2 and not only_to_test):
        raise InputError(f"That leaves {len(train)} images to train on and {len(test)} to test, which is too few.")
    regression = None if targets is None else Regression.of(targets[train], error_threshold)
    answers = regression.scaled(targets).astype(np.float32) if regression and targets is not None else labels
    everything = Split(raw.pixels, answers, groups)
    tested = everything.take(test)
    return Images(
        label=label_column,
        attribute=attribute,
        train=tested if train is test else everything.take(train),
        test=tested,
        bounds=(float(image_format.bounds[0]), float(image_format.bounds[1])),
        epsilon=known.epsilon if known else _usual_epsilon(tested.inputs),
        test_names=raw.names[test],
        remarks=raw.remarks,
        regression=regression,
    )


def _usual_epsilon(pixels: NDArray[Any]) -> float:
    """Return the default size of an attack on images that are not a known set."""
    is_grey = (pixels[:100, :3] == pixels[:100, :1]).all()
    return _GREY_EPSILON if is_grey else _COLOUR_EPSILON


def coded(raw: RawImages, wanted: str) -> tuple[Column, NDArray[np.int16]]:
    """Code the annotation named `wanted` as classes, and return them with each image's code.

    Whole numbers from 0 stay as they are, since they are the positions of a model's outputs.
    """
    name = match_name("array", wanted, raw.annotations)
    values: NDArray[Any] = raw.annotations[name]
    is_number = values.dtype.kind in "buif"
    if values.ndim != 1 or (is_number and not (np.isfinite(values).all() and (values % 1 == 0).all())):
        raise InputError(
            f"The array {name!r} must hold one class per image, as a whole number or as text. "
            "Other numbers need the task of regression."
        )
    if is_number and values.min() >= 0 and values.max() < MOST_CLASSES:
        codes, count = values, max(2, int(values.max()) + 1)
        words = raw.words.get(name, ())
        words = words if len(words) >= count else tuple(map(str, range(count)))
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        words = tuple(map(str, (distinct.astype(np.int64) if is_number else distinct).astype(str)))
    if len(words) > MOST_CLASSES:
        raise InputError(f"The array {name!r} has {len(words):,} values; the limit is {MOST_CLASSES:,}.")
    return Column(name, words, words), codes.astype(np.int16)
