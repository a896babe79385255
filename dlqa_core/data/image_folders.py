"""Read images from a folder that has one subfolder per class, perhaps inside `train` and `test`."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dlqa_core.base.errors import InputError
from dlqa_core.data.image_arrays import TEST_SPLITS, TRAINING_SPLITS
from dlqa_core.data.raw_images import LABEL, MOST_SIDE, ImageFormat, RawImages, require_fits

MOST_FILES = 2_000_000
_FORMATS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".ppm", ".pgm", ".pbm"),
    "AVIF": (".avif",),
}
_ENDINGS = tuple(ending for endings in _FORMATS.values() for ending in endings)
# Photographs that cannot be read are better named than passed over.
_UNREADABLE_ENDINGS = (".heic", ".heif")
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)
_MOST_NAMED = 20


def read_folder(folder: Path, image_format: ImageFormat, *, labelled: bool = True) -> RawImages:
    """Read a folder's images, each labelled by its subfolder.

    Classes are in the order of their folders' names, as in torchvision.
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
        raise InputError(f"{folder} holds no image. These endings are read: {', '.join(_ENDINGS)}.")
    remarks = [f"The folder {each.name} is not used." for each in folders.values() if roots and each not in roots]
    if labelled and (loose := [path for path, root in found if path.parent == root]):
        if len(loose) == len(found):
            raise InputError(f"The images in {folder} have no labels. Put those of each class in a subfolder.")
        remarks.append(f"Skipped, because they are in no class's folder: {_listed(loose, folder)}.")
        found = [(path, root) for path, root in found if path.parent != root]
    pixels, is_read, more = _read_all([path for path, _ in found], folder, image_format)
    found = [each for each, kept in zip(found, is_read, strict=True) if kept]
    return RawImages(
        pixels,
        np.array([_name(path, folder) for path, _ in found]),
        {LABEL: np.array([_name(path, root).partition("/")[0] for path, root in found])} if labelled else {},
        is_test=np.array([root == roots[1] for _, root in found]) if len(roots) == 2 else None,
        remarks=(*remarks, *more),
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
        if path.suffix.lower() in (*_ENDINGS, *_UNREADABLE_ENDINGS):
            files.append(path)
    return files


def _read_all(paths: list[Path], folder: Path, image_format: ImageFormat) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the pixels, which of the paths could be read, and remarks. Headers come first, so a refusal is quick."""
    headers = [_header(path) for path in paths]
    sizes = Counter(header[0] for header in headers if header)
    height, width = image_format.sides or next(iter(sizes.most_common(1)), [(1, 1)])[0]
    if max(height, width) > MOST_SIDE:
        raise InputError(f"The images are {height} by {width} pixels; the limit is {MOST_SIDE}. Give a smaller `size`.")
    channels = image_format.channels or (1 if all(header[1] for header in headers if header) else 3)
    require_fits(len(paths), channels * height * width)
    pixels, is_read = np.empty((len(paths), channels, height, width), np.uint8), np.zeros(len(paths), bool)
    count = 0
    for number, path in enumerate(paths):
        if headers[number] and (image := _decoded(path, channels, (width, height))) is not None:
            pixels[count], is_read[number] = np.atleast_3d(image).transpose(2, 0, 1), True
            count += 1
    unread = _listed([path for path, kept in zip(paths, is_read, strict=True) if not kept], folder)
    if not count:
        raise InputError(f"No image in {folder} can be read: {unread}.")
    remarks = [f"Skipped, because they cannot be read as images: {unread}."] if unread else []
    if len(sizes) > 1 and not image_format.sides:
        remarks.append(
            f"The images differ in size. All now have the commonest, {height} by {width}; `size` sets another."
        )
    return pixels[:count], is_read, remarks


def _open(path: Path) -> Image.Image:
    if not path.is_file():  # reading a pipe would never end
        raise OSError
    Image.init()
    # By content, whatever the ending, but never in a format whose reader starts another program.
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _header(path: Path) -> tuple[tuple[int, int], bool] | None:
    """Return an image's height and width and whether it is grey, or None if it cannot be read."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path) as image:
            is_turned = image.format != "PNG" and image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
            return image.size if is_turned else image.size[::-1], image.mode in _GREY_MODES
    except Exception:  # a parser of foreign bytes may raise anything
        return None


def _decoded(path: Path, channels: int, size: tuple[int, int]) -> np.ndarray | None:
    """Return an image as bytes, upright, on white and resized to (width, height), or None if it cannot be read."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # converting would clip 16 bits to 8, not scale them
                image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
            elif image.mode == "F" and (values := np.asarray(image)).max() <= 1:
                image = Image.fromarray((values * 255).round().clip(0, 255).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return np.asarray(image.convert("L" if channels == 1 else "RGB").resize(size, Image.Resampling.BILINEAR))
    except Exception:
        return None


def _name(path: Path, folder: Path) -> str:
    """Return a file's path within `folder` as text, with any undecodable bytes escaped."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")


def _listed(paths: list[Path], folder: Path) -> str:
    """Name the first few files for a message, and count the rest."""
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(_name(path, folder) for path in paths[:_MOST_NAMED]) + more
