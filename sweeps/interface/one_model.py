"""Retrain one model, order its inputs, or choose a suite of images, from Python."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.base.devices import using_float32
from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.table_files import Format
from dlqa_core.experiments.enhancing.quality import Values
from sweeps.single_model import enhancing, prioritising, selecting
from sweeps.single_model.auditing import as_tuple
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.user_model import device_from
from sweeps.studyfile.values import field_types

Words = str | Sequence[str]


@using_float32()
def enhance(
    data: pd.DataFrame | str | Path,
    *,
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    classes: Sequence[object] | None = None,
    label: str | None = None,
    positive: object = None,
    sensitive: Words = (),
    drop: Words = (),
    freeze: Words = (),
    one_hot: bool = True,
    requirement: float = 0.8,
    judged_by: str = "static_quality",
    rounds: int | None = None,
    seconds: float | None = None,
    max_accuracy_drop: float | None = None,
    generator: str | None = None,
    selector: str | None = None,
    detector: str | None = None,
    share: float = 0.1,
    epsilon: float | None = None,
    inputs: int = 1000,
    training_inputs: int = 5000,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    out: str | Path = "dlqa-enhanced",
    root: str | Path | None = None,
    device: str | None = None,
    on_round: Callable[[Values], None] | None = None,
    **reading: Any,
) -> enhancing.EnhancedModel:
    """Retrain one model on its own failures, and write its weights and a report to `out`.

    The arguments are the options of `dlqa enhance`, and `reading` has those for reading a table or images.
    """
    form, image_format = _formats(reading)
    with _as_file(data) as file:
        return enhancing.enhance(
            file,
            roles=_roles(label, positive, sensitive, drop, freeze, one_hot),
            form=form,
            image_format=image_format,
            model=_model(model, preprocess, outputs, classes, device),
            root=Path(root) if root else None,
            generator=generator,
            selector=selector,
            detector=detector,
            rounds=rounds,
            seconds=seconds,
            seed=seed,
            out=Path(out),
            on_round=on_round,
            requirement=requirement,
            judged_by=judged_by,
            max_accuracy_drop=max_accuracy_drop,
            share=share,
            epsilon=epsilon,
            inputs=inputs,
            training_inputs=training_inputs,
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
        )


@using_float32()
def prioritise(
    data: pd.DataFrame | str | Path,
    unlabelled: pd.DataFrame | str | Path,
    *,
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    classes: Sequence[object] | None = None,
    label: str | None = None,
    positive: object = None,
    drop: Words = (),
    method: Words = (),
    task: str = "classification",
    seed: int = 0,
    out: str | Path = "dlqa-priorities",
    root: str | Path | None = None,
    device: str | None = None,
    **reading: Any,
) -> prioritising.Priorities:
    """Order unlabelled inputs so that the model's likely failures come first. `data` is its labelled training data.

    The arguments are the options of `dlqa prioritise`, and `reading` has those for reading a table or images.
    """
    form, image_format = _formats(reading)
    with _as_file(data) as known, _as_file(unlabelled) as others:
        return prioritising.prioritise(
            known,
            others,
            method=list(as_tuple(method)),
            task=task,
            seed=seed,
            out=Path(out),
            root=Path(root) if root else None,
            model=_model(model, preprocess, outputs, classes, device),
            roles=_roles(label, positive, (), drop, (), True),
            image_format=image_format,
            form=form,
        )


@using_float32()
def select(
    data: str | Path,
    unlabelled: str | Path | None = None,
    *,
    count: int,
    dimensions: int = 4,
    epochs: int | None = None,
    seed: int = 0,
    out: str | Path = "dlqa-suite",
    root: str | Path | None = None,
    device: str | None = None,
    **reading: Any,
) -> selecting.SelectedSuite:
    """Choose `count` images that spread over all the kinds in the data, from `unlabelled` or else from `data`.

    The arguments are the options of `dlqa select`, and `reading` has those for reading images.
    """
    return selecting.select(
        str(data),
        str(unlabelled) if unlabelled else None,
        count=count,
        dimensions=dimensions,
        epochs=epochs,
        seed=seed,
        out=Path(out),
        root=Path(root) if root else None,
        image_format=_formats(reading)[1],
        device=device_from(device),
    )


def _model(model: Any, preprocess: Any, outputs: str | None, classes: object, device: str | None) -> dict[str, Any]:
    return dict(locals()) | {"device": device_from(device)}


def _roles(
    label: str | None, positive: object, sensitive: Words, drop: Words, freeze: Words, one_hot: bool
) -> ColumnRoles:
    positives, sensitives, dropped, frozen = (list(as_tuple(each)) for each in (positive, sensitive, drop, freeze))
    return ColumnRoles(label, positives, sensitives, dropped, frozen, one_hot)


def _formats(reading: dict[str, Any]) -> tuple[Format, dict[str, Any]]:
    """Split the options for reading into those of a table and those of images."""
    of_table, of_images = field_types(Format), field_types(ImageFormat)
    for name in (each for each in reading if each not in of_table | of_images):
        raise unknown("argument", name, [*of_table, *of_images])
    given = {name: each for name, each in reading.items() if each is not None}
    given |= {name: tuple(map(str, as_tuple(given[name]))) for name in ("text", "missing") if name in given}
    if isinstance(given.get("size"), int):
        given["size"] = given["size"], given["size"]
    form = Format(**{name: each for name, each in given.items() if name in of_table})
    return form, {name: each for name, each in given.items() if name in of_images}


@contextlib.contextmanager
def _as_file(data: pd.DataFrame | str | Path) -> Iterator[str]:
    """Yield the name of the data. A DataFrame goes through Parquet, which keeps its types and index."""
    if not isinstance(data, pd.DataFrame):
        yield str(data)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            data.to_parquet(path := Path(folder, "DataFrame.parquet"))
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(f"The DataFrame needs unique names, and one type in each column: {error}") from error
        yield str(path)
