"""Ask what a mitigation changes, by comparing each mitigated model with its plain twin."""

from collections.abc import Mapping

import pandas as pd

from analysis.questions.intervals import estimate
from analysis.results.table import is_usable, plain_text

_CASE = ["dataset", "context", "experiment", "variant", "generator", "metric", "measure"]
_PAIR = ["setting", "replica"]
EFFECT_COLUMNS = ["model", *_CASE, "pairs", "plain", "mitigated", "effect", "low", "high"]


def mitigation_effects(rows: pd.DataFrame, twins: Mapping[str, str], *, usable_only: bool = True) -> pd.DataFrame:
    """Return, for each mitigated model, context and measure, its mean less its twin's, with a 95% interval.

    `twins` names each mitigated model's plain one. The two share their rows and seeds, so the interval is over the
    pairs of models, and is null unless they differ. With `usable_only`, a pair counts only if both are usable.
    """
    rows = plain_text(rows[is_usable(rows)] if usable_only else rows).dropna(subset="value")
    keys, records = [*_CASE, *_PAIR, "run"], []
    for model, plain in twins.items():
        both = rows[rows["model"] == model].merge(rows[rows["model"] == plain], on=keys, suffixes=("", "_plain"))
        for case, own in both.assign(effect=both["value"] - both["value_plain"]).groupby(_CASE, sort=False):
            effects = own.pivot(index=_PAIR, columns="run", values="effect")
            mean, margin = estimate(effects.to_numpy())
            # A model with nothing random in it is the same under every seed, so its pairs are copies of one.
            means_vary = own.groupby(_PAIR)["value_plain"].mean().nunique() > 1
            margin = margin if len(effects.drop_duplicates()) > 1 or means_vary else float("nan")
            means = own.groupby(_PAIR)[["value_plain", "value"]].mean().mean()
            records.append((model, *case, len(effects), *means, mean, mean - margin, mean + margin))
    return pd.DataFrame(records, columns=EFFECT_COLUMNS)
