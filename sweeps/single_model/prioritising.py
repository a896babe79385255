"""`prioritise` orders unlabelled inputs so that a model's likely failures come first."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from analysis.report.formats import to_csv
from dlqa_core.base.errors import InputError, Undefined
from dlqa_core.base.identity import digest
from dlqa_core.base.rowwise import fingerprints
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.regression import is_regression
from dlqa_core.data.table_files import Format
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, order_of, read_once
from dlqa_core.models.fitting import as_floats
from sweeps.reporting.contact_sheet import MOST_IMAGES, contact_sheet
from sweeps.reporting.saving import require_free, write_files
from sweeps.single_model.image_subjects import ImageFiles
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.sources import holds_images, table_options
from sweeps.single_model.unlabelled import Candidates, image_candidates
from sweeps.single_model.unlabelled_rows import table_candidates
from sweeps.studyfile.entries import NamedMethod, method_from_text

ORDER, SHEET = "order.csv", "top.png"
# A smaller tie, in inputs or as a share of them, hardly affects an order.
_FEWEST_TIED, _LEAST_TIED_SHARE = 5, 0.05


@dataclass(frozen=True)
class Priorities:
    """Priorities are what `prioritise` found. `order` has one row per input, as in order.csv."""

    order: pd.DataFrame
    method: str
    notes: list[str]
    files: list[str]


def prioritise(
    data: str,
    unlabelled: str,
    *,
    method: list[str] | None,
    task: Any,
    seed: int,
    out: Path,
    root: Path | None,
    model: dict[str, Any],
    roles: ColumnRoles,
    image_format: dict[str, Any],
    form: Format,
) -> Priorities:
    """Order the inputs by the first of `method`, and write the order to `out`. `data` is the training data."""
    estimates = is_regression(task, None)
    methods = [method_from_text([Prioritiser], text) for text in method or ["dropout" if estimates else "deepgini"]]
    require_free(out := out.expanduser())
    is_images = holds_images(data, for_tables=table_options(roles, form), for_images=image_format)
    if is_images:
        files = ImageFiles(data=data, image_format=ImageFormat(**image_format), root=root, label=roles.label, task=task)
        candidates = image_candidates(files, unlabelled, model, seed, out / SHEET)
    else:
        candidates = table_candidates(data, unlabelled, form, roles, model, is_regression=estimates)
    table = _ordered(candidates, methods, digest("prioritise", seed))
    contents = {ORDER: to_csv(table)}
    if is_images:
        top = table.head(MOST_IMAGES)
        captions = [[f"#{row[0]} predicted {row[2]}", str(row[1])] for row in top.round(3).to_numpy(object)]
        contents[SHEET] = contact_sheet(as_floats(candidates.inputs[top.index.tolist()]).cpu().numpy(), captions)
    write_files(out, contents)
    return Priorities(table, methods[0].alias, candidates.notes, list(contents))


def _ordered(candidates: Candidates, methods: list[NamedMethod], seed: str) -> pd.DataFrame:
    """Return a table of every method's scores, ordered by the first's.

    Its index is each input's place among the candidates.
    """
    subject, scored = candidates.subject.blind(), []

    @contextlib.contextmanager
    def trying(each: NamedMethod) -> Iterator[None]:
        """Turn an undefined score into an error for the first method, and into a note for any other."""
        try:
            yield
        except Undefined as error:
            cause = str(error).removeprefix("skipped: ")
            if each is methods[0]:
                raise InputError(f"These inputs cannot be ordered: {cause}.") from error
            candidates.notes.append(f"{each.alias} was left out: {cause}.")

    with blaming_model():
        allowed = []
        for each in methods:
            with trying(each):
                subject.require(each.method)
                allowed.append(each)
        with trying(methods[0]):
            pools = read_once(subject, candidates.inputs, [each.method for each in allowed], seed)
        for each, pool in zip(allowed, pools, strict=True):
            with trying(each):
                scored.append((each.alias, each.method.score(subject, pool), each.method.details(subject, pool)))
    first = scored[0][1]
    _check(pools[0].scores, first, candidates.notes)
    (key, names), *further_names = candidates.names.items()
    columns = {key: names, **_predictions(subject, pools[0]), "score": first.cpu().numpy()}
    columns |= {f"score_{alias}": scores.cpu().numpy() for alias, scores, _ in scored[1:]}
    for alias, _, details in scored:
        columns |= {f"{name}_{alias}" if name in columns else name: values for name, values in details.items()}
    columns |= dict(further_names)
    table = pd.DataFrame(columns).iloc[order_of(first).cpu().numpy()]
    table.insert(0, "position", np.arange(1, len(table) + 1))
    return table


def _check(outputs: Tensor, scores: Tensor, notes: list[str]) -> None:
    """Refuse outputs of which none is finite. Add a note if some are not, or if many inputs are tied."""
    broken = int((~outputs.isfinite().all(dim=1)).sum())
    if broken == len(outputs):
        raise InputError("The model's outputs are not finite for any of these inputs.")
    if broken:
        notes.append(f"The model's outputs are not finite for {broken:,} inputs, which have no prediction.")
    if len(scores) > 1 and scores.min() == scores.max():
        notes.append(
            "All inputs have the same score, so this is only their own order. Does the model give confidences?"
        )
        return
    tied = int(fingerprints(outputs.float()).unique(return_counts=True)[1].max())
    if tied >= max(_FEWEST_TIED, _LEAST_TIED_SHARE * len(outputs)) and not broken:
        notes.append(
            f"The model gives {tied:,} of the inputs the very same outputs, so its confidence leaves them tied. "
            "Unless they are copies, it may round its probabilities; if so, have it return logits."
        )


def _predictions(subject: Subject, pool: UnlabelledInputs) -> dict[str, Any]:
    """Return the columns of predictions: a class's name, or the estimates in the label's own units."""
    data, scores = subject.data, pool.scores.cpu().numpy()
    if data.regression:
        names = ["prediction"] if scores.shape[1] == 1 else [f"prediction_{at}" for at in range(scores.shape[1])]
        return dict(zip(names, data.regression.unscaled(scores.astype(float)).T, strict=True))
    words = np.array([*data.label.words, *map(str, range(len(data.label.words), scores.shape[1]))])
    return {"prediction": np.where(np.isfinite(scores).all(axis=1), words[scores.argmax(axis=1)], "")}
