"""Divide the variation among the context's setting, the training seed and the generator's run."""

import numpy as np
import pandas as pd

from analysis.results.table import BLOCK, MODEL, Conventions, observations, plain_text

_CASE = [*BLOCK, "generator", "metric"]
_KEY = [*_CASE, "context"]


def variance_shares(
    results: pd.DataFrame, measure: str, *, usable_only: bool = False, baseline: str | None = None
) -> pd.DataFrame:
    """Split the `variance` of each context, generator and metric into `setting_share`, `seed_share` and `run_share`.

    These are moment estimates for nested random effects, cut off at 0. Setting and seed can be told apart by
    replicas; with none, the baseline's variance between seeds stands in. `seed_from` says which, and with neither
    the two shares are null and only `run_share` is known.
    """
    conventions = Conventions.of(results)
    parts = _components(observations(results, measure, usable_only=usable_only))
    baseline = baseline or conventions.baseline
    borrowed = parts.loc[parts["context"] == baseline, [*_CASE, "between_models"]]
    parts = parts.merge(borrowed.rename(columns={"between_models": "of_baseline"}), "left", _CASE)

    between = parts["between_models"]
    seeds_only = parts["context"].isin([baseline, *conventions.seeds_only])
    sources = [seeds_only, parts["within_settings"].notna(), parts["of_baseline"].notna()]
    seed = np.select(sources, [between, parts["within_settings"], np.minimum(between, parts["of_baseline"])], np.nan)
    setting = np.select(sources[:2], [0, parts["between_settings"]], between - seed)
    variance = parts["within_models"] + pd.Series(setting + seed).fillna(between)
    total = variance.where(variance > 0)
    shares = parts[_KEY].assign(
        variance=variance,
        setting_share=setting / total,
        seed_share=seed / total,
        run_share=parts["within_models"] / total,
        seed_from=pd.Series(np.select(sources, ["settings", "replicas", "baseline"], "")),
    )
    return plain_text(shares)


def _components(rows: pd.DataFrame) -> pd.DataFrame:
    """Estimate the variance within and between models, and within and between settings, per case and context."""
    deviation = rows["value"] - rows.groupby([*_KEY, *MODEL])["value"].transform("mean")
    # Run number r has the same seed on every model. What those runs share is no noise in a comparison of models.
    residual = deviation - deviation.groupby([rows[name] for name in (*_KEY, "run")]).transform("mean")
    sums = rows.assign(within=deviation**2, residual=residual**2).groupby(_KEY)
    sums = sums.agg(
        within=("within", "sum"), residual=("residual", "sum"), values=("run", "size"), runs=("run", "nunique")
    )

    models = rows.groupby([*_KEY, *MODEL])["value"].agg(["mean", "size", "var"])
    settings = models["mean"].groupby([*_KEY, "setting"]).agg(["mean", "size", "var"])
    count = models.groupby(_KEY).size()

    def per_freedom(squares: pd.Series, freedom: pd.Series) -> pd.Series:
        return squares / freedom.where(freedom > 0)

    def mean_reciprocal(sizes: pd.Series) -> pd.Series:
        return (1 / sizes).groupby(_KEY).mean()

    # Each model counts once: under a stopping rule, the noisy ones have the most runs.
    within_models = models["var"].groupby(_KEY).mean()
    pooled = per_freedom(sums["within"], sums["values"] - count)
    unshared = per_freedom(sums["residual"], sums["values"] - count - sums["runs"] + 1) / pooled
    noise_in_mean = unshared.fillna(1) * (models["var"] / models["size"]).groupby(_KEY).mean()
    squares = (settings["var"] * (settings["size"] - 1)).groupby(_KEY).sum()
    among_replicas = per_freedom(squares, count - settings.groupby(_KEY).size())
    among_settings = settings["mean"].groupby(_KEY).var()
    components = {
        "within_models": within_models,
        "between_models": models["mean"].groupby(_KEY).var() - noise_in_mean,
        "within_settings": among_replicas - noise_in_mean,
        "between_settings": among_settings - among_replicas * mean_reciprocal(settings["size"]),
    }
    return pd.DataFrame(components).clip(lower=0).reset_index()
