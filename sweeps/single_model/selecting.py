"""`select` chooses a suite of images that spreads over all the kinds in the data. It needs no model."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from analysis.report.formats import to_csv
from dlqa_core.base.devices import fault_of
from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import fingerprints, rank_within_group
from dlqa_core.data.image_loading import is_image_source
from dlqa_core.data.raw_images import ImageFormat, RawImages
from dlqa_core.manifold.grid import LatentGrid
from dlqa_core.manifold.vae import Manifold, Vae, require_small
from dlqa_core.models.fitting import as_floats
from sweeps.reporting.contact_sheet import MOST_IMAGES, contact_sheet
from sweeps.reporting.saving import require_free, write_files
from sweeps.single_model.image_subjects import ImageFiles
from sweeps.single_model.sources import holds_images
from sweeps.single_model.unlabelled import unlabelled_images, without_file

log = logging.getLogger(__name__)

SUITE, SHEET, GAPS = "suite.csv", "suite.png", "gaps.png"
_MOST_TRAINING_IMAGES, _TRAINING_IMAGES_SEEN, _MOST_EPOCHS = 20_000, 100_000, 200
_GAPS_SHOWN, _IMAGES_PER_PART = 20, 256


@dataclass(frozen=True)
class SelectedSuite:
    """A selected suite is what `select` chose. A region is one box of the grid that is laid over the VAE's codes."""

    suite: pd.DataFrame
    candidates: int
    regions: int
    covered: int
    covered_at_random: int
    notes: list[str]
    files: list[str]


def select(
    data: str,
    unlabelled: str | None,
    *,
    count: int,
    dimensions: int,
    epochs: int | None,
    seed: int,
    out: Path,
    root: Path | None,
    image_format: dict[str, Any],
    device: torch.device | None,
) -> SelectedSuite:
    """Choose `count` images from `unlabelled`, or else from `data`, and write the suite to `out`."""
    require(count >= 1, "--count", "at least 1", count)
    require_free(out := out.expanduser())
    reference, key = _read(data, ImageFormat(**image_format), root, out, is_training=unlabelled is not None)
    require_small(shape := reference.pixels.shape[1:])
    candidates = reference
    if unlabelled is not None:
        alike = ImageFormat.like(shape, ImageFormat(**image_format).bounds)
        candidates, key = _read(unlabelled, alike, root, out, is_training=False)
    if count > len(candidates.pixels):
        raise InputError(f"--count is {count:,}, but there are only {len(candidates.pixels):,} images to choose from.")

    device = device or _fastest_device()
    rng = TorchRng(torch.device("cpu"), "select", seed)
    training = torch.tensor(reference.pixels[rng.permutation(len(reference.pixels))[:_MOST_TRAINING_IMAGES].numpy()])
    enough = int(np.clip(_TRAINING_IMAGES_SEEN // len(training), 1, _MOST_EPOCHS))
    manifold = Manifold(vae=Vae(epochs=enough if epochs is None else epochs), dimensions=dimensions)
    log.info("Training a VAE on %s images for %s epochs.", f"{len(training):,}", manifold.vae.epochs)
    try:
        autoencoder = manifold.trained(training.to(device), seed=str(seed))
    except Undefined as cause:
        raise InputError(f"No suite can be chosen: {cause}.") from cause
    pixels = torch.tensor(candidates.pixels)
    known, codes = (autoencoder.encode(each.to(device))[0].cpu() for each in (training, pixels))
    # With far more regions than tests, nearly every input is new, and the choice would be a random one.
    grid = LatentGrid.of(known, max(2, round(count ** (1 / dimensions))))
    shuffled = rng.permutation(len(codes))
    order = shuffled[grid.spread_out(codes[shuffled])]
    keys = torch.cat([fingerprints(part) for part in pixels.split(_IMAGES_PER_PART)])
    chosen = order[rank_within_group(keys[order]).argsort(stable=True)[:count]]  # copies come last

    names = candidates.names[chosen.numpy()]
    regions = ["c" + "_".join(map(str, each)) for each in grid.bins(codes[chosen]).tolist()]
    table = pd.DataFrame(
        {"position": np.arange(1, count + 1), key: names if key == "file" else names.astype(int), "cell": regions}
    )
    shown = as_floats(pixels[chosen[:MOST_IMAGES]]).numpy()
    contents = {SUITE: to_csv(table), SHEET: contact_sheet(shown, [[str(name)] for name in names[:MOST_IMAGES]])}
    points, counts = grid.gaps(known, codes[chosen], _GAPS_SHOWN)
    if len(points):
        lacking = autoencoder.decode(points.to(device)).cpu().numpy()
        contents[GAPS] = contact_sheet(lacking, [[f"like {each:,} images"] for each in counts.tolist()])
    write_files(out, contents)
    if GAPS not in contents:  # an earlier suite's would mislead
        (out / GAPS).unlink(missing_ok=True)
    covered, at_random = (len(grid.keys(codes[rows]).unique()) for rows in (chosen, shuffled[:count]))
    notes = list(dict.fromkeys((*reference.remarks, *candidates.remarks)))
    return SelectedSuite(table, len(codes), grid.sections**dimensions, covered, at_random, notes, list(contents))


def _fastest_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := fault_of(torch.device("cuda")):
        log.warning("PyTorch cannot use the GPU, so the CPU is used: %s.", fault)
    return torch.device("cpu" if fault else "cuda")


def _read(
    source: str, image_format: ImageFormat, root: Path | None, out: Path, *, is_training: bool
) -> tuple[RawImages, str]:
    """Read images without the sheets that `select` writes, and say whether a `file` or a `row` names each."""
    if not is_image_source(source):
        holds_images(source, for_tables={}, for_images={})
        raise InputError(f"{source} is not a folder of images, an .npz or .npy file, or a known set.")
    images, key = unlabelled_images(
        ImageFiles(data=source, image_format=image_format).source, image_format, root, is_training=is_training
    )
    return without_file(without_file(images, source, out / SHEET), source, out / GAPS), key
