"""Ask how the search landscape changes from one context to another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.questions.pooling import cut_equally, weighed_equally
from analysis.questions.ranks import difference_p
from analysis.results.table import BLOCK, MODEL, Conventions, Unit, answer, each_group, model_means, observations
from analysis.statistics import coefficient_of_variation, effect_sizes

_CASE = [*BLOCK, "generator", "metric"]
_COLUMNS = ["models", "mean", "deviation", "cv_percent", "change", "cliffs_delta", "magnitude", "p"]


def compare_landscapes(
    results: pd.DataFrame,
    measure: str | Sequence[str] = ("fdc", "correlation_length"),
    *,
    unit: Unit | None = None,
    usable_only: bool = False,
    baseline: str | None = None,
) -> pd.DataFrame:
    """Return the `mean`, the `deviation` and the mean's `change` from the baseline, per dataset, metric and context.

    `cliffs_delta`, its `magnitude` and the rank-sum test's `p` are against the baseline too. `cv_percent` is the
    coefficient of variation over the settings' means. Any measure can be described in this way.
    """
    conventions, records = Conventions.of(results), []
    for name in [measure] if isinstance(measure, str) else measure:
        rows = observations(results, name, usable_only=usable_only)
        if conventions.chosen_unit(unit) == "model":
            rows = model_means(rows, [*_CASE, "context"]).assign(run=0)
        for names, case in each_group(rows, _CASE):
            reference = case[case["context"] == (baseline or conventions.baseline)]
            records += [
                names | context | {"measure": name} | _describe(own, reference)
                for context, own in each_group(case, ["context"])
            ]
    return answer(records, [*_CASE, "context", "measure", *_COLUMNS])


def less_shuffled(rows: pd.DataFrame) -> pd.DataFrame:
    """Put `fdc_less_shuffled` in place of each FDC and its control. Rows with no control at all stay as they are."""
    is_fdc, is_control = rows["measure"] == "fdc", rows["measure"] == "fdc_shuffled"
    if not is_control.any():
        return rows
    sample = [*_CASE, "context", *MODEL, "run"]
    both = rows[is_fdc].merge(rows.loc[is_control, [*sample, "value"]].rename(columns={"value": "shuffled"}), on=sample)
    differences = both.assign(measure="fdc_less_shuffled", value=both["value"] - both["shuffled"])
    pooled = pd.concat([differences[rows.columns], rows[~is_fdc & ~is_control]], ignore_index=True)
    pooled.attrs = rows.attrs
    return pooled


def _describe(rows: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, object]:
    values, reference = (weighed_equally(each, ["context"])["value"] for each in (rows, baseline))
    settings = rows.groupby([*MODEL])["value"].mean().groupby("setting").mean()
    record = {
        "models": len(set(zip(rows["setting"], rows["replica"], strict=True))),
        "mean": values.mean(),
        "deviation": values.std(),
        "cv_percent": coefficient_of_variation(settings) if len(settings) > 1 else np.nan,
    }
    if not len(reference):
        return record
    record["change"] = values.mean() - reference.mean()
    if min(len(values), len(reference)) < 2:  # one value against another is always a "large" effect
        return record
    effect = effect_sizes(values, reference)
    p = difference_p(*(cut_equally(each, ["context"])["value"].to_numpy() for each in (rows, baseline)))
    return record | {"cliffs_delta": effect.cliffs_delta, "magnitude": effect.cliffs_delta_magnitude, "p": p}
