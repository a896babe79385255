"""Ask whether the settings of one context differ."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from analysis.questions.ranks import combined_p
from analysis.results.table import BLOCK, Conventions, Unit, answer, model_means, observations
from analysis.statistics import harmonic_mean_p, pairwise_rank_sum
from analysis.statistics.checks import Floats

# With fewer values on each side, a rank-sum test cannot reach p < 0.05 whatever the data.
FEWEST_VALUES = 4

_CASE = [*BLOCK, "generator", "metric"]
_TEST = ["unit", "settings", "hmp", "p", "spread"]


def compare_settings(
    results: pd.DataFrame,
    measure: str,
    *,
    unit: Unit | None = None,
    usable_only: bool = False,
    baseline: str | None = None,
) -> pd.DataFrame:
    """Run rank-sum tests between all pairs of a context's settings, and combine them as raw `hmp` and calibrated `p`.

    `spread` is the standard deviation of the models' means. `control_p` and `control_spread` are those of the
    baseline, whose settings are only training seeds: a context matters as far as it exceeds them.

    The model is the unit only where every setting has four replicas or more. Elsewhere runs are compared, which
    shows that the models differ but not why; the `unit` column says which.
    """
    conventions = Conventions.of(results)
    rows, by = observations(results, measure, usable_only=usable_only), [*_CASE, "context"]
    records = [
        dict(zip(by, key, strict=True)) | _test(runs, models, conventions.chosen_unit(unit))
        for (key, runs), (_, models) in zip(_by_setting(rows, by), _by_setting(model_means(rows, by), by), strict=True)
    ]
    tests = answer(records, [*by, *_TEST]).astype({"hmp": float, "p": float, "spread": float})
    control = tests.loc[tests["context"] == (baseline or conventions.baseline), [*_CASE, "p", "spread"]]
    return tests.merge(control.rename(columns={"p": "control_p", "spread": "control_spread"}), "left", _CASE)


def _test(runs: list[Floats], models: list[Floats], unit: Unit) -> dict[str, Any]:
    """Test whether settings differ, from each one's model means or, where those are too few, from its runs."""
    groups, means = models, np.concatenate(models)
    if unit == "run" or min(map(len, groups)) < FEWEST_VALUES:
        unit, groups = "run", [group for group in runs if len(group) >= FEWEST_VALUES]
    record = {"unit": unit, "settings": len(groups), "spread": means.std(ddof=1) if len(means) > 1 else np.nan}
    if len(groups) < 2:
        return record
    p_values = pairwise_rank_sum(groups)
    return record | {"hmp": harmonic_mean_p(p_values).hmp, "p": combined_p(p_values)}


def _by_setting(rows: pd.DataFrame, by: list[str]) -> Iterator[tuple[Any, list[Floats]]]:
    """Yield each combination of `by`, with the values of each of its settings."""
    groups = rows.groupby([*by, "setting"])
    sizes = groups.size()
    values = np.split(rows["value"].to_numpy()[groups.ngroup().to_numpy().argsort()], sizes.to_numpy().cumsum()[:-1])
    for key, settings in itertools.groupby(zip(sizes.index, values, strict=False), key=lambda pair: pair[0][:-1]):
        yield key, [setting for _, setting in settings]
