"""Image files keep their orientation and their depth."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, features

from dlqa_core import InputError
from dlqa_core.data.image_folders import read_folder
from dlqa_core.data.raw_images import ImageFormat

RANDOM = np.random.default_rng(0)
UPRIGHT, COUNTS = RANDOM.integers(0, 256, (4, 6), dtype=np.uint8), RANDOM.integers(300, 4096, (4, 6), dtype=np.uint16)
# How a camera stores an upright picture under each orientation of the EXIF standard.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).T,
    8: lambda a: np.rot90(a, -1),
}


def read(folder, keeps_depth=True, **options):
    return read_folder(folder, ImageFormat(**options), labelled=False, keeps_depth=keeps_depth)


@pytest.mark.parametrize(
    ("ending", "options", "upright", "error"),
    [
        ("png", {}, UPRIGHT, 0),
        ("png", {}, COUNTS, 0.01),
        ("tif", {}, UPRIGHT, 0),
        ("tif", {}, COUNTS, 0.01),
        ("tif", {"compression": "tiff_lzw"}, UPRIGHT, 0),
        ("tif", {"compression": "tiff_lzw"}, COUNTS.astype(np.float32), 0.01),
        ("webp", {"lossless": True}, UPRIGHT, 0),
        ("jpg", {"quality": 100}, UPRIGHT, 3),
        ("avif", {"quality": 100}, UPRIGHT, 3),
    ],
)
def test_every_orientation_in_every_format_comes_out_upright(tmp_path, ending, options, upright, error):
    if ending == "avif" and "avif" not in features.get_supported_modules():
        pytest.skip("this Pillow has no AVIF")
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(store(upright).copy()).save(tmp_path / f"{orientation}.{ending}", exif=exif, **options)
    found = read(tmp_path, bounds=(0, 4095))
    assert (len(found.pixels), found.remarks) == (8, ())
    assert np.abs(found.pixels * (1.0 if upright is UPRIGHT else 4095.0) - upright).max() <= error


@pytest.mark.parametrize(
    ("values", "bounds", "black", "white", "remark"),
    [
        (COUNTS, (0, 4095), 0, 4095, ""),
        (COUNTS, (0, 1), 0, 65535, "65535 was taken for white"),
        (COUNTS * 16, (-1, 1), 0, 65535, ""),
        (COUNTS.astype(np.int32) - 1024, (-1024, 3071), -1024, 3071, ""),
        (COUNTS.astype(np.float32) / 1000 - 2, (-2, 2.6), -2, 2.6, ""),
        (COUNTS.astype(np.float32) / 4095, (0, 1), 0, 1, ""),
        (COUNTS.astype(np.float32) / 4095, (0, 255), 0, 1, "1 was taken for white"),
        (COUNTS.astype(np.float32) / 17, (0, 1), 0, 255, "255 was taken for white"),
    ],
)
def test_deep_images_keep_their_values_and_share_one_scale(tmp_path, values, bounds, black, white, remark):
    dark = np.full_like(values, values.min() / 1000)
    for name, each in (("a", values), ("b", dark)):
        Image.fromarray(each).save(tmp_path / f"{name}.tif")
    found = read(tmp_path, bounds=bounds)
    assert np.allclose(found.pixels[:, 0], (np.stack([values, dark]) - black) / (white - black), rtol=0, atol=1e-6)
    assert remark in found.remarks[0] if remark else not found.remarks
    assert read(tmp_path, bounds=bounds, size=(8, 5), channels=3).pixels.shape == (2, 3, 8, 5)


@pytest.mark.parametrize(("values", "bounds"), [(COUNTS * 2, (0, 4095)), (COUNTS.astype(np.float32), (0, 1))])
def test_deep_values_outside_the_bounds_are_refused(tmp_path, values, bounds):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=f"to {values.max():g}, outside the bounds"):
        read(tmp_path, bounds=bounds)


def test_colour_keeps_sixteen_bits_and_a_pgm_its_own_white(tmp_path):
    colour = RANDOM.integers(0, 4096, (4, 6, 3)).astype(">u2")
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 6, 4, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in colour)),
        b"IEND": b"",
    }
    parts = (struct.pack(">I", len(v)) + k + v + struct.pack(">I", zlib.crc32(k + v)) for k, v in chunks.items())
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    (tmp_path / "b.pgm").write_bytes(b"P5 6 4 4095\n" + COUNTS.astype(">u2").tobytes())
    found = 4095 * read(tmp_path, bounds=(0, 4095)).pixels
    assert np.allclose(found[0], colour.transpose(2, 0, 1), atol=0.01)
    assert np.allclose(found[1], COUNTS, atol=0.1)


def test_a_study_keeps_eight_bits_unless_its_bounds_hold_more(tmp_path):
    Image.fromarray(COUNTS).save(tmp_path / "a.png")
    usual = read(tmp_path, keeps_depth=False)
    assert np.array_equal(usual.pixels[0, 0], (COUNTS / 257).round())
    assert "cut to 8 bits" in usual.remarks[0]
    assert np.allclose(4095 * read(tmp_path, keeps_depth=False, bounds=(0, 4095)).pixels, COUNTS, atol=0.01)
