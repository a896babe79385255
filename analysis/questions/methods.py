"""Ask whether one method beats another on the same models, and which is best across datasets."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.questions.blocks import shared_part
from analysis.questions.intervals import estimate
from analysis.results.layout import MODEL_COLUMNS
from analysis.results.table import Conventions, answer, each_group, observations, warn_without_direction
from analysis.results.wording import listed
from analysis.statistics.checks import Floats
from analysis.statistics.friedman import friedman
from analysis.statistics.signed_rank import holm, signed_rank

Family = Literal["generator", "metric", "variant"]

_FAMILIES = ("generator", "metric", "variant")
_COLUMNS = ["a", "b", "models", "mean_a", "mean_b", "mean_difference", "low", "high", "effect_size", "p"]
_COUNTS = ["wins", "ties", "losses"]
# Later runs count in the means, and would add little to the estimate of what a run's seed does to all models alike.
_MOST_RUNS_COMPARED = 50
# Values that agree to this many digits differ only by the order in which their runs were added.
_DIGITS = 12


def compare_methods(
    results: pd.DataFrame,
    measure: str,
    *,
    of: Family = "generator",
    by: str | Sequence[str] = (),
    usable_only: bool = False,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """Compare each pair of methods, `a` and `b`, on the models that both were run on.

    `mean_difference` is a less b, with a 95% interval from `low` to `high`. `p` is that of a signed-rank test,
    `effect_size` its rank-biserial correlation, and `adjusted_p` has Holm's correction for all the rows. `wins`,
    `ties` and `losses` count the models on which a is better, equal and worse. Each experiment is compared apart,
    and so is each value of the columns `by`. The variants of a method that a sweep makes are rivals too.
    Detectors are compared without the outlier set `test`.
    """
    table, alone = compared_pairs(results, measure, of, by, usable_only, higher_is_better)
    if alone:
        warnings.warn(f"No other method ran on the same models and terms as {listed(alone)}.", stacklevel=2)
    return table


def compared_pairs(
    results: pd.DataFrame,
    measure: str,
    of: Family,
    by: str | Sequence[str],
    usable_only: bool = False,
    higher_is_better: bool | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of `compare_methods`, and the methods that had rivals but met none."""
    groups, records, rivals = _groups(of, by), [], dict[str, None]()
    for names, rows, sign in _contests(results, measure, groups, usable_only, higher_is_better):
        cells = _Cells(rows, of)
        for first, second in itertools.combinations(cells.rivals, 2):
            rivals |= dict.fromkeys([first.name, second.name])
            if cells.are_on_equal_terms(first, second) and (compared := cells.compare(first, second, sign)):
                records.append(names | compared)
    table = answer(records, [*groups, *_COLUMNS, *_COUNTS])
    table.insert(len(groups) + len(_COLUMNS), "adjusted_p", holm(table["p"]))
    return table, [name for name in rivals if name not in {*table["a"], *table["b"]}]


def rank_methods(
    results: pd.DataFrame,
    measure: str,
    *,
    of: Family = "generator",
    by: str | Sequence[str] = (),
    usable_only: bool = False,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """Rank the methods on each dataset, and return each `method` with its `mean_rank` over the `datasets`.

    `p` is that of Friedman's test. Where it is below 0.05, two methods differ if their mean ranks are at least
    `critical_difference` apart. Only the models that all the ranked methods share count, and it takes two datasets.
    """
    groups, records = _groups(of, by), []
    for names, rows, sign in _contests(results, measure, groups, usable_only, higher_is_better):
        means = _Cells(rows, of).by_dataset()
        if min(means.shape) > 1:
            test = friedman(sign * means.to_numpy())
            common = {"datasets": len(means), "p": test.p, "critical_difference": test.critical_difference}
            ranked = sorted(zip(test.mean_ranks, means.columns, strict=True))
            records += [names | {"method": method, "mean_rank": rank} | common for rank, method in ranked]
    return answer(records, [*groups, "method", "mean_rank", "datasets", "p", "critical_difference"])


def _groups(of: str, by: str | Sequence[str]) -> list[str]:
    """Return the columns whose values are compared apart."""
    if of not in _FAMILIES:
        raise ResultsError(f"of must be 'generator', 'metric' or 'variant', not {of!r}.")
    by, valid = [by] if isinstance(by, str) else list(by), ["experiment", *MODEL_COLUMNS, *_FAMILIES]
    valid.remove(of)
    if wrong := [name for name in by if name not in valid]:
        raise ResultsError(f"by cannot hold {wrong[0]!r}. Choose from: {', '.join(valid)}.")
    return list(dict.fromkeys(["experiment", *(["generator"] if of == "variant" else []), *by]))


def _contests(
    results: pd.DataFrame, measure: str, groups: list[str], usable_only: bool, higher_is_better: bool | None
) -> Iterator[tuple[dict[str, Any], pd.DataFrame, int]]:
    """Yield the names and rows of each group, with 1 if higher values are better there and otherwise -1."""
    if isinstance(getattr(results, "table", None), pd.DataFrame):  # the `Results` of a study
        results = results.table
    rows, conventions = observations(results, measure, usable_only=usable_only), Conventions.of(results)
    if rows.empty and "step" in results and results.loc[results["measure"] == measure, "step"].notna().any():
        raise ResultsError(f"{measure} is a curve. Select the rows of one `step`, and drop that column.")
    warn_without_direction(results, measure, higher_is_better)
    for names, own in each_group(rows, groups):
        cases = own[["experiment", "variant", "metric"]].drop_duplicates().to_dict("records")
        directions = {conventions.higher_is_better(case, measure, higher_is_better) for case in cases}
        if len(directions) > 1:
            raise ResultsError(
                f"Under some metrics a higher {measure} is better, and under others a lower. Select the rows of "
                "one metric, or compare generators with by='metric'."
            )
        yield names, own, 1 if directions.pop() else -1


class _Rival(NamedTuple):
    """A rival is a method in those variants in which it is the same, with the column that holds its values."""

    name: str
    method: str
    variants: frozenset[str]
    column: int


class _Cells:
    """This holds the values of one contest, with a column for each method and variant.

    A row is a model under one metric or, where the metrics compete, under one generator.
    """

    def __init__(self, rows: pd.DataFrame, of: Family) -> None:
        case = [*MODEL_COLUMNS, "generator" if of == "metric" else "metric"]
        by_case, by_rival = rows.groupby(case), rows.groupby(list(dict.fromkeys([of, "variant"])))
        row, column = by_case.ngroup().to_numpy(), by_rival.ngroup().to_numpy()
        self._cases = by_case.size().index.to_frame(index=False)
        self._model = self._cases.groupby(MODEL_COLUMNS).ngroup().to_numpy()
        values, run = rows["value"].to_numpy(), pd.factorize(rows["run"], sort=True)[0]
        shape = by_case.ngroups, by_rival.ngroups
        self._means = _means_at((row, column), values, shape)
        early = run < _MOST_RUNS_COMPARED
        runs = _means_at((row[early], column[early], run[early]), values[early], (*shape, run[early].max() + 1))
        deviations = np.nan_to_num(runs - self._means[..., np.newaxis])
        self._deviations = deviations - deviations.mean(axis=2, keepdims=True)
        # Which experiment, with its budget, each variant is. An earlier release did not store that.
        known = rows.reindex(columns=["variant", "experiment_id"]).drop_duplicates().dropna()
        self._experiments = {variant: identity for variant, identity in known.itertuples(index=False) if identity}
        keys = by_rival.size().index.to_frame(index=False).astype("str")
        if of == "variant":
            self.rivals = [_Rival(name, "", frozenset(), at) for at, name in enumerate(keys["variant"])]
        else:
            self.rivals = self._rivals(keys[of], keys["variant"])

    def _rivals(self, methods: pd.Series, variants: pd.Series) -> list[_Rival]:
        """Name the columns. A sweep repeats the methods that lack its parameter, and those count once."""
        contents = pd.Series([column.tobytes() for column in self._means.T])
        if contents.groupby(methods).nunique().max() == 1:  # no method varies, so each variant is shown to tie
            contents = variants
        rivals = []
        for (method, _), own in variants.groupby([methods, contents], sort=False):
            first, *others = (each.split(", ") for each in own)
            shared = ", ".join(part for part in first if all(part in each for each in others)) or own.iloc[0]
            is_whole = len(own) == (methods == method).sum() and (len(own) > 1 or variants.nunique() == 1)
            name = method if is_whole or not shared else f"{method}({shared})"
            rivals.append(_Rival(name, method, frozenset(own), own.index[0]))
        return rivals

    def are_on_equal_terms(self, first: _Rival, second: _Rival) -> bool:
        """Return whether two rivals are one method, are in one variant, or come from other sweeps of one experiment."""
        if first.method == second.method or first.variants & second.variants:
            return True
        swept = (
            {own for each in self.rivals if each.method == rival.method for own in each.variants}
            for rival in (first, second)
        )
        ids = ({self._experiments.get(own) for own in rival.variants} - {None} for rival in (first, second))
        return not set.intersection(*swept) and bool(set.intersection(*ids))

    def compare(self, first: _Rival, second: _Rival, sign: int) -> dict[str, Any] | None:
        """Return the record of a pair, or None if the two have no model in common."""
        columns = [first.column, second.column]
        shared = ~np.isnan(self._means[:, columns]).any(axis=1)
        if not shared.any():
            return None
        by_run = self._deviations[shared, first.column] - self._deviations[shared, second.column]
        both = np.column_stack([self._means[shared][:, columns], by_run])
        by_model = pd.DataFrame(both).groupby(self._model[shared]).mean().to_numpy()
        a, b, scale = by_model[:, 0], by_model[:, 1], np.abs(by_model[:, :2]).max() or 1
        differences = np.round((a - b) / scale, _DIGITS)
        mean, margin = estimate((a - b)[:, np.newaxis] + by_model[:, 2:])
        # One model, or copies of one, cannot show how models vary.
        if len(a) < 2 or not (np.ptp(a) or np.ptp(b) or round(margin / scale, _DIGITS)):
            margin = np.nan
        test, outcomes = signed_rank(differences), np.sign(sign * differences)
        figures = len(a), a.mean(), b.mean(), mean, mean - margin, mean + margin, test.effect_size, test.p
        counts = (int((outcomes == each).sum()) for each in (1, 0, -1))
        return dict(zip([*_COLUMNS, *_COUNTS], [first.name, second.name, *figures, *counts], strict=True))

    def by_dataset(self) -> pd.DataFrame:
        """Return the rivals' means with a row for each dataset, from the models that they all share."""
        means = pd.DataFrame({rival.name: self._means[:, rival.column] for rival in self.rivals})
        shared = shared_part(means.notna().T.astype(int))
        by_model = means.loc[shared.columns, shared.index].groupby([self._cases["dataset"], pd.Series(self._model)])
        return by_model.mean().groupby(level=0).mean().apply(_rounded, axis=1)


def _rounded(values: pd.Series) -> pd.Series:
    return (values / (values.abs().max() or 1)).round(_DIGITS)


def _means_at(places: tuple[np.ndarray, ...], values: Floats, shape: tuple[int, ...]) -> Floats:
    """Return an array with the mean of the values at each place, and NaN where there are none."""
    flat, size = np.ravel_multi_index(places, shape), int(np.prod(shape))
    with np.errstate(invalid="ignore"):
        return (np.bincount(flat, values, size) / np.bincount(flat, minlength=size)).reshape(shape)
