"""The image catalogue lists the sets of images that dlqa knows by name, and where each is found.

Most are downloaded by torchvision, which checks its own checksums. Your copy may be a sample, so dlqa checks it against
none. The images of `fairface` are of real people, and its labels are annotators' perceptions: use it only to measure
bias.
"""

import contextlib
import gzip
import logging
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.fetching import download_to
from dlqa_core.data.image_arrays import Arrays, read_arrays

log = logging.getLogger(__name__)

# Where Debian's dataset-* packages install theirs.
SYSTEM_FOLDER = Path("/usr/share/datasets")
_CLOTHES = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
_OBJECTS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_LETTERS = tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_OMNIGLOT_SIDE = 28


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    """An image set is a published dataset of images, with its credit, its usual attack size and its source."""

    name: str
    summary: str = ""
    credit: str
    licence: str
    epsilon: float
    classes: tuple[str, ...] = ()
    sensitive: str | None = None
    # The name of its class in `torchvision.datasets`.
    torchvision: str = ""
    # For a set that neither a package nor torchvision provides: the files to put in its folder.
    files: str = ""
    tidy: Callable[[str, NDArray[Any]], NDArray[Any]] = lambda name, array: array

    def arrays(self, root: Path) -> Arrays:
        """Return the set's arrays from the data folder, else from the system's, else through torchvision."""
        if self.name == "digits":
            return _digits()
        folder = root / "images" / self.name.replace("_", "-")
        found = _local(folder) or _local(SYSTEM_FOLDER / folder.name) or self._downloaded(folder)
        return {name: self.tidy(name, array) for name, array in found.items()} | (
            {"class_names": np.array(self.classes)} if self.classes else {}
        )

    def _downloaded(self, folder: Path) -> Arrays:
        if not self.torchvision:
            raise InputError(f"{self.name} cannot be downloaded. Put {self.files} in {folder}, or use --data.")
        try:
            with contextlib.redirect_stdout(sys.stderr):
                return {key: each for split in ("train", "test") for key, each in self._split(folder, split).items()}
        except Exception as error:  # torchvision's errors are of many kinds
            cause = str(error).strip().splitlines()[-1] if str(error).strip() else type(error).__name__
            raise InputError(
                f"{self.name} is not in {folder}, and downloading it failed ({cause}). "
                "Put its IDX or .npz files there, remove a broken-off download, or name another folder with --data."
            ) from error

    def _split(self, folder: Path, split: str) -> Arrays:
        """Return the images and labels of one split through torchvision, which downloads them if need be."""
        from torchvision import datasets

        choices: dict[str, dict[str, Any]] = {
            "SVHN": {"split": split},
            "EMNIST": {"split": "letters", "train": split == "train"},
            "Omniglot": {"background": True},
        }
        if self.torchvision == "Omniglot" and split == "train":  # its two parts share no class
            return {}
        if not folder.exists():
            log.info("Downloading %s to %s", self.name, folder)
        if self.torchvision == "USPS":  # torchvision would take a broken-off download for the whole
            url, name, md5 = datasets.USPS.split_list[split]
            download_to(folder / name, url, f"md5:{md5}")
        options = choices.get(self.torchvision, {"train": split == "train"})
        found = getattr(datasets, self.torchvision)(folder, download=True, **options)
        if self.torchvision == "Omniglot":
            small = [(image.resize((_OMNIGLOT_SIDE,) * 2, resample=1), label) for image, label in found]
            images, labels = 255 - np.stack([image for image, _ in small]), [label for _, label in small]
        else:
            images, labels = found.data, found.labels if self.torchvision == "SVHN" else found.targets
        return {f"x_{split}": np.asarray(images), f"y_{split}": np.asarray(labels)}


def _digits() -> Arrays:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return {"x": (digits.images * 255 / 16).round().astype(np.uint8), "y": digits.target}


def _local(folder: Path) -> Arrays:
    """Read every IDX and .npz file in the folder. Arrays of one name in several files are joined."""
    parts: dict[str, list[NDArray[Any]]] = {}
    for path in sorted(folder.glob("[!.]*")):
        split = "train" if "train" in path.name else "test"
        by_name = f"{'y' if 'labels' in path.name else 'x'}_{split}"
        if path.name.endswith("ubyte") or (path.name.endswith("ubyte.gz") and not path.with_suffix("").exists()):
            parts.setdefault(by_name, []).append(_read_idx(path))
        elif path.suffix == ".npz":
            for name, array in read_arrays(path).items():
                parts.setdefault(by_name if name == "arr_0" else name, []).append(array)
    return {name: each[0] if name.endswith("_names") else np.concatenate(each) for name, each in parts.items()}


def _read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it is not an IDX file of bytes")
        shape = np.frombuffer(content, ">u4", content[3], 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Move it away to have it fetched again.") from error


def _upright_letters(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Undo EMNIST's conventions: it stores its images transposed, and numbers its letters from 1."""
    return array.transpose(0, 2, 1) if name.startswith("x") else array - 1


_UNSTATED = "none stated"
_SETS = (
    ImageSet(
        name="digits",
        summary="8x8 digits, offline.",
        credit="Alpaydin and Kaynak (1998); shipped with scikit-learn",
        licence="CC BY 4.0",
        epsilon=0.1,
    ),
    ImageSet(
        name="mnist",
        summary="28x28 digits.",
        credit="LeCun, Cortes and Burges",
        licence="CC BY-SA 3.0",
        epsilon=0.3,
        torchvision="MNIST",
    ),
    ImageSet(
        name="fashion_mnist",
        summary="28x28 clothes of 10 kinds. Debian's `dataset-fashion-mnist` has it too.",
        credit="Xiao, Rasul and Vollgraf (2017)",
        licence="MIT",
        epsilon=0.3,
        classes=_CLOTHES,
        torchvision="FashionMNIST",
    ),
    ImageSet(
        name="cifar10",
        summary="32x32 colour photographs of 10 kinds.",
        credit="Krizhevsky, Nair and Hinton (2009)",
        licence=_UNSTATED,
        epsilon=0.01,
        classes=_OBJECTS,
        torchvision="CIFAR10",
    ),
    ImageSet(
        name="svhn",
        summary="32x32 colour house numbers.",
        credit="Netzer et al. (2011)",
        licence="non-commercial use",
        epsilon=0.03,
        torchvision="SVHN",
    ),
    ImageSet(
        name="emnist_letters",
        summary="28x28 letters of 26 kinds, set upright.",
        credit="Cohen, Afshar, Tapson and van Schaik (2017)",
        licence=_UNSTATED,
        epsilon=0.3,
        classes=_LETTERS,
        torchvision="EMNIST",
        tidy=_upright_letters,
    ),
    ImageSet(
        name="kmnist",
        summary="28x28 Japanese characters of 10 kinds.",
        credit="CODH; Clanuwat et al. (2018)",
        licence="CC BY-SA 4.0",
        epsilon=0.3,
        torchvision="KMNIST",
    ),
    ImageSet(
        name="notmnist",
        summary="28x28 glyphs of 10 letters. Put its IDX files in its folder.",
        credit="Bulatov (2011)",
        licence=_UNSTATED,
        epsilon=0.3,
        classes=_LETTERS[:10],
        files="its IDX files",
    ),
    ImageSet(
        name="omniglot",
        summary="28x28 characters of its background set, white on black.",
        credit="Lake, Salakhutdinov and Tenenbaum (2015)",
        licence="MIT",
        epsilon=0.3,
        torchvision="Omniglot",
    ),
    ImageSet(
        name="usps",
        summary="16x16 digits.",
        credit="U.S. Postal Service; Hull (1994)",
        licence=_UNSTATED,
        epsilon=0.1,
        torchvision="USPS",
    ),
    ImageSet(
        name="fairface",
        summary="Faces with `gender`, `age` and the sensitive `race`, in your own `.npz` file.",
        credit="Kärkkäinen and Joo (2021)",
        licence="CC BY 4.0",
        epsilon=0.03,
        sensitive="race",
        files="an .npz file with x, y (gender), race and age for each of train and test",
    ),
)
IMAGE_SETS = {each.name: each for each in _SETS}
