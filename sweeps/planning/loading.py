"""Load a study's dataset."""

import logging
from pathlib import Path

from dlqa_core.base.errors import at
from dlqa_core.data.image_loading import load_images
from dlqa_core.data.images import Data
from dlqa_core.data.loading import load_dataset, table_from_frame
from dlqa_core.data.table_files import read_table
from sweeps.studyfile.study import DatasetEntry

log = logging.getLogger(__name__)


def load(dataset: DatasetEntry, root: Path | None, seed: int) -> Data:
    """Load the table or the images that an entry names. `root` is the folder of the known datasets."""
    if dataset.modality == "images":
        return load_images(
            dataset.path or dataset.name,
            root=root,
            label=dataset.label or None,
            sensitive=str(dataset.sensitive[0]) if dataset.sensitive else None,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
            **vars(dataset.image_format),
        )
    if dataset.path is None:
        return load_dataset(
            dataset.name,
            root=root,
            sensitive=dataset.sensitive,
            drop=dataset.drop,
            freeze=dataset.freeze,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
        )
    with at("path"):
        sensitive = [each if isinstance(each, str) else each.name for each in dataset.sensitive or ()]
        frame = read_table(dataset.path, dataset.form, expected=[dataset.label, *sensitive, *dataset.drop])
    if gaps := {name: count for name, count in frame.isna().sum().items() if count}:
        counts = ", ".join(f"{count:,} in {name}" for name, count in gaps.items())
        log.info(
            "%s: missing values: %s. Each is a category of its own; a row with no label is left out.",
            dataset.alias,
            counts,
        )
    return table_from_frame(
        frame,
        label=dataset.label,
        positive=dataset.positive,
        sensitive=dataset.sensitive or (),
        drop=dataset.drop,
        freeze=dataset.freeze,
        max_rows=dataset.max_rows,
        seed=seed,
        **dataset.task,
    )
