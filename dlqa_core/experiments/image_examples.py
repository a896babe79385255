"""Store failing images as samples that are exact, so that they can be loaded and predicted again."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from dlqa_core.data.images import Images
from dlqa_core.experiments.base import KeptFindings

# The tables of a few examples for the report, and of all that `findings: all` keeps.
SAMPLES, FINDINGS = "images", "image_findings"
_MOST_IMAGES = 8
_MOST_VALUES = 1 << 18


def how_many(data: Images, run: int) -> int:
    """Return how many examples a run stores. Only a cell's first run stores any."""
    return 0 if run else max(1, min(_MOST_IMAGES, _MOST_VALUES // data.test.inputs[0].size))


def image_samples(
    kept: KeptFindings, examples: list[dict[str, Any]], every: Callable[[], list[dict[str, Any]]]
) -> dict[str, list[dict[str, Any]]]:
    """Return the tables of failing images that an experiment stores."""
    if kept == "none":
        return {}
    return {SAMPLES: examples, FINDINGS: every() if kept == "all" else []}


def class_name(data: Images, number: int) -> str:
    """Return a class's name, or its number if the model has a class that the data lacks."""
    return data.label.words[number] if number < len(data.label.words) else str(number)


def image_records(
    data: Images,
    run: int,
    rows: Tensor,
    seeds: Tensor,
    images: Tensor,
    expected: Tensor,
    predicted: Tensor,
    found_at: Tensor,
) -> list[dict[str, Any]]:
    """Return a record for each failing image, with the seed that it came from and the queries spent by then.

    `rows` are places in the test split. For a pair, `seeds` are the first members, and `expected` their classes.
    """
    return [
        {
            "run": run,
            "query": query,
            "source": str(data.test_names[row]),
            "expected": class_name(data, label),
            "prediction": class_name(data, prediction),
            "group": "",
            "shape": list(data.input_shape),
            "seed": seed.ravel(),
            "image": image.ravel(),
        }
        for seed, image, row, label, prediction, query in zip(
            *(each.cpu().numpy() for each in (seeds, images)),
            *(each.tolist() for each in (rows, expected, predicted, found_at)),
            strict=True,
        )
    ]
