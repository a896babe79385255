"""Read images from a folder that has one subfolder per class, perhaps inside `train` and `test`."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dlqa_core.base.errors import InputError
from dlqa_core.data.image_arrays import TEST_SPLITS, TRAINING_SPLITS
from dlqa_core.data.image_depth import black_and_white
from dlqa_core.data.image_files import ENDINGS, Depth, ImageHeader, read_bytes, read_floats, read_header
from dlqa_core.data.raw_images import LABEL, MOST_SIDE, ImageFormat, RawImages, require_fits

MOST_FILES = 2_000_000
# Photographs that cannot be read are better named than passed over.
_UNREADABLE_ENDINGS = (".heic", ".heif")
_MOST_NAMED = 20


def read_folder(
    folder: Path, image_format: ImageFormat, *, labelled: bool = True, keeps_depth: bool = False
) -> RawImages:
    """Read a folder's images, each labelled by its subfolder.

    Classes are in the order of their folders' names, as in torchvision. `black_and_white` explains `keeps_depth`.
    """
    folders = {each.name.casefold(): each for each in _entries(folder) if each.is_dir()} if labelled else {}
    # A split with no class folders, as a competition's `test` has none, cannot serve.
    usable = {
        name
        for name, each in folders.items()
        if name in (*TRAINING_SPLITS, *TEST_SPLITS) and any(map(Path.is_dir, _entries(each)))
    }
    splits = [
        next((folders[name] for name in names if name in usable), None) for names in (TRAINING_SPLITS, TEST_SPLITS)
    ]
    roots = [root for root in splits if root]
    found = [(path, root) for root in roots or [folder] for path in _image_files(root)]
    if not found:
        raise InputError(f"{folder} holds no image. These endings are read: {', '.join(ENDINGS)}.")
    remarks = [f"The folder {each.name} is not used." for each in folders.values() if roots and each not in roots]
    if labelled and (loose := [path for path, root in found if path.parent == root]):
        if len(loose) == len(found):
            raise InputError(f"The images in {folder} have no labels. Put those of each class in a subfolder.")
        remarks.append(f"Skipped, because they are in no class's folder: {_listed(loose, folder)}.")
        found = [(path, root) for path, root in found if path.parent != root]
    pixels, is_read, more = _read_all([path for path, _ in found], folder, image_format, keeps_depth)
    found = [each for each, kept in zip(found, is_read, strict=True) if kept]
    labels = [_name(path, root).partition("/")[0] for path, root in found]
    classes = {_name(each, root) for root in roots or [folder] for each in _entries(root) if each.is_dir()}
    empty = sorted(classes - set(labels)) if labelled else []
    if empty:
        remarks.append(f"These class folders are empty: {_listed([folder / each for each in empty], folder)}.")
    return RawImages(
        pixels,
        np.array([_name(path, folder) for path, _ in found]),
        {LABEL: np.array(labels)} if labelled else {},
        is_test=np.array([root == roots[1] for _, root in found]) if len(roots) == 2 else None,
        remarks=(*remarks, *more),
        empty_classes=tuple(empty),
    )


def _entries(folder: Path) -> list[Path]:
    """Return what a folder holds, sorted, and without hidden files."""
    try:
        return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error


def _image_files(root: Path) -> list[Path]:
    """Return the files at any depth below `root` whose endings are those of images."""

    def walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        for each in _entries(folder):
            if not each.is_dir():
                yield each
            elif (real := each.resolve()) not in above:  # a link may lead back up
                yield from walk(each, above | {real})

    files = []
    for count, path in enumerate(walk(root, frozenset({root.resolve()}))):
        if count == MOST_FILES:
            raise InputError(f"{root} holds more than {MOST_FILES:,} files.")
        if path.suffix.lower() in (*ENDINGS, *_UNREADABLE_ENDINGS):
            files.append(path)
    return files


def _read_all(
    paths: list[Path], folder: Path, image_format: ImageFormat, keeps_depth: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the pixels, which of the paths could be read, and remarks. Headers come first, so a refusal is quick."""
    headers = {path: header for path in paths if (header := read_header(path))}
    sizes = Counter(header.sides for header in headers.values())
    sides = height, width = image_format.sides or next(iter(sizes.most_common(1)), [(1, 1)])[0]
    if max(sides) > MOST_SIDE:
        raise InputError(f"The images are {height} by {width} pixels; the limit is {MOST_SIDE}. Give a smaller `size`.")
    channels = image_format.channels or (1 if all(header.is_grey for header in headers.values()) else 3)
    require_fits(len(paths), channels * height * width)
    ranges, remarks = _ranges(headers, image_format.bounds, keeps_depth)
    kind = np.dtype(np.float32 if ranges else np.uint8)
    require_fits(len(paths), channels * height * width, kind.itemsize)
    pixels, is_read, count = np.empty((len(paths), channels, *sides), kind), np.zeros(len(paths), bool), 0
    for number, path in enumerate(paths):
        if path not in headers:
            continue
        ends = ranges.get(headers[path].depth)
        image = read_floats(path, channels, sides, *ends) if ends else read_bytes(path, channels, sides)
        if image is not None:
            pixels[count], is_read[number] = image if image.dtype == kind else image / 255, True
            count += 1
    unread = _listed([path for path, kept in zip(paths, is_read, strict=True) if not kept], folder)
    if not count:
        raise InputError(f"No image in {folder} can be read: {unread}.")
    if unread:
        remarks.append(f"Skipped, because they cannot be read as images: {unread}.")
    if len(sizes) > 1 and not image_format.sides:
        remarks.append(
            f"The images differ in size. All now have the commonest, {height} by {width}; `size` sets another."
        )
    return pixels[:count], is_read, remarks


def _ranges(
    headers: dict[Path, ImageHeader], bounds: tuple[float, float], keeps_depth: bool
) -> tuple[dict[Depth, tuple[float, float]], list[str]]:
    """Return the values of black and white for each depth that is not read as bytes, and remarks on them."""
    ranges, remarks = {}, []
    for depth in sorted({header.depth for header in headers.values()} - {"bytes"}):
        paths = [path for path, header in headers.items() if header.depth == depth]
        ends, more = black_and_white(paths, depth, bounds, keeps_depth=keeps_depth)
        remarks += more
        if ends:
            ranges[depth] = ends
    return ranges, remarks


def _name(path: Path, folder: Path) -> str:
    """Return a file's path within `folder` as text, with any undecodable bytes escaped."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")


def _listed(paths: list[Path], folder: Path) -> str:
    """Name the first few files for a message, and count the rest."""
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(_name(path, folder) for path in paths[:_MOST_NAMED]) + more
