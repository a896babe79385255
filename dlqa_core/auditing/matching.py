"""Find the form in which the user's model knows a table: how each column is read, its index, and its missing values."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.frame_layout import FrameLayout
from dlqa_core.auditing.plain_values import filled, plain_column
from dlqa_core.auditing.reading_trials import ReadingTrial, choice_in_words, finite, scores_if_taken
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.table_files.readings import ColumnReading, Kind, are_plain_numbers, is_text_to_pandas
from dlqa_core.models.user.outputs import ClassOutputReader
from dlqa_core.models.user.table_model import PROBE_ROWS, UserModel

# From some rows as the model would get them, and their positions in the table, to the model made ready for such rows.
MakeModel = Callable[[pd.DataFrame, NDArray[np.int64]], UserModel]

_ROWS_COMPARED = 1000
# Any column of numbers could be codes that the model knows as text, so that is tried on few rows, and few columns.
_ROWS_FOR_DIGITS, _MOST_COLUMNS_TRIED = 200, 100
_MOST_SINGLE_CHANGES, _MOST_NAMED = 30, 10
_GROUPS_PROBED = 4
_FEWEST_PROBE_ROWS, _QUERIES_PER_PROBE_ROW = 4, 16


@dataclass(frozen=True)
class TableForm:
    """A table form has in `frame` the rows as a model knows them, before `layout` is applied to them."""

    frame: pd.DataFrame
    layout: FrameLayout
    # The columns whose missing values the model cannot take, and the frame before those were filled in.
    filled: list[str]
    with_gaps: pd.DataFrame
    notes: list[str]


class _BatchDependence(InputError):
    """The model's output for a row depends on the other rows in the call."""


class TableMatcher:
    """A matcher first finds a form that the model takes, and then, column by column, the one that it responds to."""

    def __init__(
        self,
        frame: pd.DataFrame,
        readings: dict[str, list[ColumnReading]],
        make: MakeModel,
        truth: NDArray[Any] | None,
        sensitive: Sequence[str] = (),
        queries: float = math.inf,
    ) -> None:
        """`frame` has dlqa's own reading of each column, and `truth` each row's position among the labels.

        It aims to spend no more than `queries`.
        """
        self._own, self._readings, self._make, self._truth, self._sensitive = frame, readings, make, truth, sensitive
        self._order = np.random.default_rng(0).permutation(len(frame))
        self._notes: list[str] = []
        self._probe_rows = int(np.clip(queries / _QUERIES_PER_PROBE_ROW, _FEWEST_PROBE_ROWS, PROBE_ROWS))
        self._queries = queries

    def match(self, layouts: Sequence[FrameLayout]) -> tuple[UserModel, TableForm]:
        """Try the `layouts` in turn. If the model takes the table in no form, raise its first refusal."""
        model, frame, layout, is_filled = self._first_accepted(layouts)
        gaps = _with_gaps(frame, layout) if is_filled else []
        gaps = self._refused_gaps(model, frame, layout, gaps)
        first = frame
        names, unsettled = self._columns_to_settle(layout), []
        for done, name in enumerate(names):
            # A sensitive column may take half of what is left. Each reading is asked about up to three times.
            share = 1 / min(2 if name in self._sensitive else math.inf, len(names) - done)
            count = share * (self._queries - model.caller.queries) / (3 * len(self._readings[name]))
            count, best = int(np.clip(count, 0, _ROWS_COMPARED)), None
            if count >= 2:
                best, is_settled = self._best_reading(
                    model, _fill(frame, gaps), layout, frame[name], count, name in gaps
                )
                frame = frame if best.equals(frame[name]) else frame.assign(**{name: best})
            if best is None or not is_settled:
                unsettled.append(name)
        if unsettled:
            self._notes.append(
                f"There were too few queries to be sure how the model reads {', '.join(unsettled[:_MOST_NAMED])}"
                f"{', ...' * (len(unsettled) > _MOST_NAMED)}. If it knows a column as text, say so with --text."
            )
        if frame is not first:
            model = self._accepted(_fill(frame, gaps), layout)
        gaps = [name for name in gaps if frame[name].hasnans]
        if made := self._made_categories(frame):
            self._notes.append(
                f"The model takes no text, so it got {', '.join(name for name in made if name in layout.columns)} as "
                "categories, in sorted order. If it knows them by number, give the same ones with --preprocess."
            )
        if layout is not layouts[0]:
            self._notes.append("The model does not take the table's own index, so it got plain row numbers.")
        return model, TableForm(_fill(frame, gaps), layout, gaps, frame, self._notes)

    def _made_categories(self, frame: pd.DataFrame) -> list[str]:
        return [name for name in frame.select_dtypes("category") if self._own[name].dtype != "category"]

    def _columns_to_settle(self, layout: FrameLayout) -> list[str]:
        """Return the model's columns that have several readings: the sensitive first, and plain numbers last."""
        names = [name for name, own in self._readings.items() if len(own) > 1 and name in layout.columns]
        plain = [name for name in names if are_plain_numbers(self._readings[name]) and name not in self._sensitive]
        others = sorted(set(names).difference(plain), key=lambda name: (name not in self._sensitive, names.index(name)))
        if self._queries < math.inf or len(plain) > _MOST_COLUMNS_TRIED:
            # Whole numbers that recur are the likeliest to be codes.
            whole = {name: self._own[name].nunique() for name in plain if not (self._own[name] % 1).any()}
            plain = sorted(whole, key=whole.__getitem__)[:_MOST_COLUMNS_TRIED]
        return [*others, *plain]

    def _first_accepted(self, layouts: Sequence[FrameLayout]) -> tuple[UserModel, pd.DataFrame, FrameLayout, bool]:
        refusal = None
        likeliest = self._frame_with({})
        for is_filled, layout in itertools.product((False, True), layouts):
            for frame in self._frames():
                # Categories would hide that a model codes each batch afresh, and perhaps not as it did in training.
                if isinstance(refusal, _BatchDependence) and self._made_categories(frame):
                    continue
                gaps = _with_gaps(frame, layout) if is_filled else []
                if is_filled and not gaps:
                    continue
                try:
                    model = self._accepted(_fill(frame, gaps), layout)
                except InputError as error:
                    refusal = refusal or error
                    # Other readings will not help a server that cannot be reached.
                    if isinstance(error.__cause__, OSError):
                        break
                    continue
                if refusal is None:
                    return model, frame, layout, is_filled
                # Only a failure that repeats says anything about the model.
                try:
                    return self._accepted(likeliest, layouts[0]), likeliest, layouts[0], False
                except InputError:
                    return model, frame, layout, is_filled
        assert refusal is not None
        raise refusal

    def _frames(self) -> Iterator[pd.DataFrame]:
        """Yield the likeliest reading, then those with each kind of change, and then with one column changed."""
        others = {name: own[1:] for name, own in self._readings.items() if len(own) > 1}
        kinds: list[Kind] = ["pandas", "tidy", "text", "dates"]
        kinds = [kind for kind in kinds if any(each.kind == kind for own in others.values() for each in own)]
        for count in range(len(kinds) + 1):
            for chosen in itertools.combinations(kinds, count):
                changes = {name: [each for each in own if each.kind in chosen] for name, own in others.items()}
                yield self._frame_with({name: own[0].values for name, own in changes.items() if own})
        # Numbers that recur are the likeliest to be codes.
        singles = [(name, each) for name, own in others.items() for each in own if each.kind != "empty"]
        singles.sort(key=lambda pair: (pair[1].kind == "digits", pair[1].values.nunique()))
        for name, reading in singles[:_MOST_SINGLE_CHANGES]:
            yield self._frame_with({name: reading.values})
        if len(singles) > 1:
            yield self._frame_with({name: each.values for name, each in singles if each.kind in ("text", "digits")})
        # XGBoost and LightGBM take text only as categories.
        likeliest = self._frame_with({})
        if text := [name for name, values in likeliest.items() if pd.api.types.is_string_dtype(values)]:
            yield likeliest.astype(dict.fromkeys(text, "category"))

    def _frame_with(self, changes: dict[str, pd.Series]) -> pd.DataFrame:
        columns = dict(self._own.items()) | {name: own[0].values for name, own in self._readings.items()}
        return pd.DataFrame(columns | changes) if self._readings else self._own

    def _accepted(self, frame: pd.DataFrame, layout: FrameLayout) -> UserModel:
        """Return the model made ready for this form of the table, or raise `InputError` if it does not take it."""
        # With a gap of each column, so that a model which cannot take them shows it now.
        rows = np.union1d(self._order[: self._probe_rows], frame.isna().to_numpy().argmax(axis=0))
        probe = frame.iloc[rows]
        with blaming_model():
            model = self._make(layout(probe), rows)
            together = finite(model.probe_scores)
            groups = [own for name in self._sensitive for own in _rows_by_value(probe[name])[:_GROUPS_PROBED]]
            for own in [np.append(np.arange(len(probe))[::-2], len(probe) - 1), *groups]:
                # Twins are asked about one group at a time, which misleads a model that encodes each batch afresh.
                if not np.allclose(finite(model.scores(layout(probe.iloc[own]))), together[own], rtol=1e-3, atol=1e-3):
                    raise _BatchDependence(
                        "The model's output for a row changes with the other rows in the call. Encode and scale with "
                        "what was fitted in training, not with `fit_transform`, `cat.codes` or "
                        "`get_dummies(drop_first=True)`."
                    )
        return model

    def _refused_gaps(self, model: UserModel, frame: pd.DataFrame, layout: FrameLayout, gaps: list[str]) -> list[str]:
        """Return those of the columns whose missing values the model refuses. It may well take the others'."""
        if not 1 < len(gaps) <= _MOST_COLUMNS_TRIED:
            return gaps
        whole, refused = _fill(frame, gaps), []
        for name in gaps:
            rows = np.flatnonzero(frame[name].isna())[: min(_ROWS_FOR_DIGITS, self._probe_rows)]
            if scores_if_taken(model, layout, whole, frame[name], rows) is None:
                refused.append(name)
        return refused or gaps

    def _best_reading(
        self,
        model: UserModel,
        frame: pd.DataFrame,
        layout: FrameLayout,
        current: pd.Series,
        count: int,
        is_filled: bool,
    ) -> tuple[pd.Series, bool]:
        """Return the reading of one column that the model responds to, and whether `count` rows could settle that.

        The choice is noted if it matters.
        """
        name = str(current.name)
        readings = self._readings[name]
        columns = [each.values.rename(name) for each in readings]
        rows = self._rows_that_differ(columns)
        is_enough = count >= min(len(rows), _ROWS_FOR_DIGITS)
        rows = rows[: min(count, _ROWS_FOR_DIGITS) if are_plain_numbers(readings) else count]
        trials = [ReadingTrial(model, layout, frame, each, rows, is_filled) for each in columns]
        trials = [each for each in trials if each.scores is not None]
        if not trials:
            return current, True
        best, *others = trials
        expected = None
        if self._truth is not None and isinstance(model.reader, ClassOutputReader):
            expected = model.reader.labels.as_classes(self._truth[rows], model.reader.class_count)
        for other in others:
            best = other if other.beats(best, expected) else best
        rivals = [each for each in trials if each.differs_from(best).any()]
        if rivals:
            self._notes.append(choice_in_words(name, best, rivals[0]))
        if len(trials) > 1 and not rivals and not is_enough:
            as_text = [each.values for each in readings if is_text_to_pandas(each) and readings[0].kind == "tidy"]
            return next(
                (each.values for each in trials if as_text and each.values.equals(as_text[0])), best.values
            ), False
        # Where it is all one to the model, groups are tidy, and codes keep their digits.
        own = next((each for each in trials if each.values.equals(self._own[name])), None)
        is_wanted = name in self._sensitive or pd.api.types.is_numeric_dtype(best.values)
        if is_wanted and own and not own.differs_from(best).any():
            return own.values, True
        return best.values, True

    def _rows_that_differ(self, columns: list[pd.Series]) -> NDArray[np.int64]:
        """Return in random order the rows that the readings spell differently or, if there are none, all rows."""
        first, *others = (each.astype("str").fillna("").to_numpy()[self._order] for each in columns)
        differ = np.any([first != each for each in others], axis=0)
        if len({each.dtype for each in columns}) > 1:
            return self._order[np.argsort(~differ, kind="stable")]
        return self._order[differ] if differ.any() else self._order


def _rows_by_value(values: pd.Series) -> list[NDArray[np.int64]]:
    plain = plain_column(values).values
    return list(plain.groupby(plain).indices.values())


def _with_gaps(frame: pd.DataFrame, layout: FrameLayout) -> list[str]:
    has_gaps = frame.isna().any()
    return [name for name in layout.columns if has_gaps[name]]


def _fill(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return frame.assign(**{name: filled(frame[name]) for name in columns}) if columns else frame
