"""Reading images, and contexts on them."""

import gzip
import urllib.error

import numpy as np
import pytest
from PIL import Image

from dlqa_core import InputError, load_images
from dlqa_core.base.identity import random_stream
from dlqa_core.contexts.balancing import balanced, balanced_parts
from dlqa_core.contexts.base import Context
from dlqa_core.data import image_catalogue
from tests.helpers import images_of

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 6, 5, 3), dtype=np.uint8)
LABELS = np.arange(20) % 2


def every(images):
    both = np.concatenate([images.train.inputs, images.test.inputs])
    return both / 255 if both.dtype == np.uint8 else both


@pytest.mark.parametrize(
    ("name", "sizes", "shape", "classes"),
    [
        ("mnist", (60_000, 10_000), (1, 28, 28), 10),
        ("cifar10", (20_000, 10_000), (3, 32, 32), 10),
        ("usps", (7291, 2007), (1, 16, 16), 10),
        ("emnist_letters", (14_560, 6240), (1, 28, 28), 26),
        ("kmnist", (7000, 3000), (1, 28, 28), 10),
        ("notmnist", (7000, 3000), (1, 28, 28), 10),
        ("omniglot", (3388, 1452), (1, 28, 28), 242),
        ("fairface", (20_000, 10_954), (1, 32, 32), 2),
    ],
)
def test_known_sets_have_their_published_sizes(shared, name, sizes, shape, classes):
    images = load_images(name, root=shared / "data")
    assert ((len(images.train), len(images.test)), images.input_shape) == (sizes, shape)
    assert len(images.label.words) == len(np.unique(images.test.labels)) == classes
    if name == "emnist_letters":  # upright: the bar of a T is at the top
        bar = images.test.inputs[images.test.labels == images.label.words.index("T"), 0].mean(axis=0)
        assert bar[:14].sum() > 1.3 * bar[14:].sum()


def test_fairface_offers_its_other_labels(shared):
    images = load_images("fairface", root=shared / "data", label="age")
    assert (images.label.words[0], images.attribute.name) == ("0-2", "race")
    assert np.bincount(images.test.groups).tolist() == [2085, 1556, 1623, 1550, 1415, 1516, 1209]


def write_idx(folder, ending=""):
    folder.mkdir(parents=True)
    for split in ("train", "t10k"):
        for what, array in (("images-idx3", PIXELS[..., 0]), ("labels-idx1", LABELS.astype(np.uint8))):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            (folder / f"{split}-{what}-ubyte{ending}").write_bytes(gzip.compress(content) if ending else content)


def test_a_set_comes_from_the_system_or_through_torchvision(tmp_path, monkeypatch):
    from torchvision import datasets

    def offline(self):
        if not self._check_exists():
            raise urllib.error.URLError("no network")

    monkeypatch.setattr(image_catalogue, "SYSTEM_FOLDER", tmp_path / "system")
    monkeypatch.setattr(datasets.MNIST, "download", offline)
    write_idx(tmp_path / "system" / "fashion-mnist", ".gz")
    write_idx(tmp_path / "images" / "kmnist" / "KMNIST" / "raw")
    clothes, characters = (load_images(name, root=tmp_path) for name in ("fashion_mnist", "kmnist"))
    assert clothes.label.words[1] == "Trouser"
    assert np.array_equal(clothes.test.inputs, characters.test.inputs)
    with pytest.raises(InputError, match=r"mnist is not in .*images/mnist, and downloading it failed .*no network"):
        load_images("mnist", root=tmp_path)
    with pytest.raises(InputError, match="cannot be downloaded"):
        load_images("notmnist", root=tmp_path)


@pytest.mark.parametrize(
    ("arrays", "bounds"),
    [
        ({"images": PIXELS.transpose(0, 3, 1, 2), "labels": LABELS[:, None]}, (0, 1)),
        ({"X": PIXELS / 255 - 3e-8, "Y": np.eye(2)[LABELS]}, (0, 1)),
        ({"arr_0": PIXELS.astype(np.int64), "arr_1": np.array(["cat", "dog"])[LABELS]}, (0, 1)),
        ({"data": PIXELS.astype(np.float32), "target": 2.0 * LABELS - 1}, (0, 255)),
        ({"x": np.asfortranarray(PIXELS / 255 * 4.6 - 2), "y": LABELS.astype(bool)}, (-2, 2.6)),
    ],
)
def test_arrays_as_people_save_them(tmp_path, arrays, bounds):
    np.savez(tmp_path / "plain.npz", x=PIXELS, y=LABELS)
    np.savez_compressed(tmp_path / "other.npz", **arrays)
    plain, other = load_images(tmp_path / "plain.npz"), load_images(tmp_path / "other.npz", bounds=bounds)
    assert np.allclose(every(other), every(plain), atol=1e-6)
    assert np.array_equal(other.test.labels, plain.test.labels)
    assert np.array_equal(PIXELS[other.test_names.astype(int)].transpose(0, 3, 1, 2), plain.test.inputs)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS / 255 - 0.5, "y": LABELS}, "run from -0.5 to 0.5, outside the bounds 0 to 1"),
        ({"x": np.full((20, 4, 4), np.nan), "y": LABELS}, "nan"),
        ({"x": PIXELS, "y": LABELS[1:]}, "20 images, but the labels"),
        ({"x": PIXELS}, "no labels"),
        ({"x": PIXELS, "y": LABELS + 0.5}, "one class per image"),
        ({"x": PIXELS, "y": 0 * LABELS}, "of one class"),
        ({"a": PIXELS, "b": LABELS}, "unclear which holds the images"),
        ({"x": np.zeros((20, 7)), "y": LABELS}, "not a set of images"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "Python objects"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_images(tmp_path / "bad.npz")


def test_a_files_own_split_is_kept(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        train_images=PIXELS[:12],
        train_labels=LABELS[:12],
        val_images=PIXELS[12:],
        val_labels=LABELS[12:],
    )
    images = load_images(tmp_path / "a.npz", size=4, channels=1)
    assert (len(images.train), len(images.test), images.input_shape) == (12, 8, (1, 4, 4))


def test_unnamed_and_unlabelled_splits(tmp_path):
    np.savez(
        tmp_path / "a.npz", x=PIXELS[:12] * 1.0, y=LABELS[:12], x_val=PIXELS[12:], y_val=LABELS[12:], x_test=PIXELS
    )
    images = load_images(tmp_path / "a.npz")
    assert (len(images.train), len(images.test), images.remarks) == (
        12,
        8,
        ("The images of the split test are not used.",),
    )


def test_a_folder_as_people_keep_one(tmp_path):
    grey = PIXELS[0, ..., 0]
    for split in ("Train", "test"):
        for name in ("cat", "døg =1"):
            folder = tmp_path / split / name
            (folder / "more").mkdir(parents=True)
            Image.fromarray(grey).save(folder / "plain.PNG")
            Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "more" / "deep.tif")
            Image.fromarray(grey).convert("RGBA").save(folder / "alpha.png")
            Image.fromarray(grey).save(folder / "misnamed.jpg", format="BMP")
            sideways = Image.fromarray(np.rot90(grey))
            (exif := sideways.getexif())[0x0112] = 6
            sideways.save(folder / "turned.webp", lossless=True, exif=exif)
            (folder / "Thumbs.db").write_bytes(b"x")
            (folder / "._plain.PNG").write_bytes(b"x")
            (folder / "loop").symlink_to(folder)
    (tmp_path / "test" / "cat" / "cut.png").write_bytes((tmp_path / "test" / "cat" / "alpha.png").read_bytes()[:60])
    images = load_images(tmp_path)
    assert (images.label.words, len(images.train), len(images.test)) == (("cat", "døg =1"), 10, 10)
    assert (images.test.inputs == grey).all()
    assert images.remarks == ("Skipped, because they cannot be read as images: test/cat/cut.png.",)
    with pytest.raises(InputError, match="no labels"):
        load_images(tmp_path / "test" / "cat" / "more")


def trained_on(name, images, setting):
    context = Context.named(name)()
    return context.training_data(images, context.checked(setting, images, None), random_stream("test"))


def test_classes_are_resampled_and_relabelled_as_the_next(digits):
    assert np.ptp(np.bincount(balanced(digits).labels)) <= 1
    skewed = trained_on("selection_bias", digits, {"label=3": 0.55})
    assert np.allclose(np.bincount(skewed.labels) / len(digits.train), [0.05] * 3 + [0.55] + [0.05] * 6, atol=1e-3)
    assert len(np.unique(skewed.inputs[skewed.labels == 3], axis=0)) == (digits.train.labels == 3).sum()
    noisy, clean = trained_on("label_bias", digits, {"label=9": 0.2, "label=0": 0.5}), balanced(digits)
    changes = np.bincount(10 * clean.labels + noisy.labels, minlength=100).reshape(10, 10) * ~np.eye(10, dtype=bool)
    assert (changes[9, 0], changes[0, 1], changes.sum()) == (25, 63, 88)


def test_groups_are_resampled_within_each_class_and_one_is_relabelled(digits):
    random = np.random.default_rng(0)
    labels = digits.train.labels % 2
    images = images_of(digits.train.inputs, labels, sensitive="g", g=random.random(len(labels)) < 0.2 + 0.3 * labels)
    skewed = trained_on("selection_bias", images, {"g=1": 0.8})
    assert np.allclose([skewed.groups[skewed.labels == each].mean() for each in (0, 1)], 0.8, atol=0.01)
    (setting,) = Context.named("label_bias")().settings(1, images, None, random)
    noisy = trained_on("label_bias", images, setting)
    ((group, share),) = setting.items()
    changed = [(noisy.labels != noisy.true_labels)[noisy.groups == each].mean() for each in (0, 1)]
    assert np.allclose(changed, np.eye(2)[int(group[-1])] * share, atol=0.005)


def test_resampling_does_not_leak_training_images_into_tunings_validation(digits):
    rows = np.flatnonzero((digits.train.labels > 0) | (np.arange(len(digits.train)) < 150))
    fitting, validation = balanced_parts(images_of(digits.train.inputs[rows], digits.train.labels[rows]), 0.8)
    assert not {each.tobytes() for each in fitting.inputs} & {each.tobytes() for each in validation.inputs}
