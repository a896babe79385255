"""Rank the contexts, and say whether they change the results against the baseline."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.questions.pooling import cut_equally, pooled_for_ranks
from analysis.questions.ranks import ALPHA, combined_p, difference_p, rank_groups
from analysis.results.table import (
    BLOCK,
    MODEL,
    Conventions,
    Unit,
    answer,
    each_group,
    observations,
    warn_without_direction,
)

# A context and a generator, which get one rank together.
Treatment = tuple[str, str]

VERDICTS = ["better", "equal", "worse"]

_TREATMENT = ["context", "generator"]
_RANK_COLUMNS = [*BLOCK, "metric", *_TREATMENT, "unit", "models", "median", "mean", "rank", "p"]
_STABILITY_COLUMNS = ["stability", "rank_low", "rank_high"]
_INTERVAL = (0.05, 0.95)


def rank_contexts(
    results: pd.DataFrame,
    measure: str,
    *,
    unit: Unit | None = None,
    usable_only: bool = False,
    higher_is_better: bool | None = None,
    variant: str = "nonparametric",
    baseline: str | None = None,
    resamples: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Give each context and generator a Scott-Knott `rank`, per dataset, model, experiment, variant and metric.

    `stability` is the share of `resamples` of the models in which the rank is the same, and 90% of them lie from
    `rank_low` to `rank_high`. Controls, and pairs with one value, have no rank. Where no context has two
    models, runs are ranked, and the `unit` column says so. Ranks involve no test, so `p` is that of a rank-sum
    test against the same generator under the baseline, or null with too few models for one.
    """
    observed = observations(results, measure, usable_only=usable_only)
    warn_without_direction(results, measure, higher_is_better)
    conventions, records = Conventions.of(results), []
    for names, rows in each_group(observed, [*BLOCK, "metric"]):
        ranking = _Ranking(
            rows,
            conventions.chosen_unit(unit),
            conventions,
            {"higher_is_better": conventions.higher_is_better(names, measure, higher_is_better), "variant": variant},
        )
        stabilities = ranking.stabilities(resamples, np.random.default_rng(seed))
        records += [
            names | record | stabilities.get(treatment, {})
            for treatment, record in ranking.records(baseline or conventions.baseline).items()
        ]
    ranks = answer(records, [*_RANK_COLUMNS, *_STABILITY_COLUMNS])
    return ranks.astype({"rank": "Int64", "p": float, "stability": float, "rank_low": "Int64", "rank_high": "Int64"})


def compare_contexts(
    results: pd.DataFrame,
    measure: str,
    *,
    unit: Unit | None = None,
    usable_only: bool = False,
    higher_is_better: bool | None = None,
    variant: str = "nonparametric",
    baseline: str | None = None,
) -> pd.DataFrame:
    """Count each context's dataset-generator pairs that rank `better` than, `equal` to or `worse` than baseline.

    Ranks are averaged over the metrics first. `unranked` counts the pairs that lack a rank on either side.
    `significantly_better` and `significantly_worse` count those that also differ in rank-sum tests, combined over the
    metrics by harmonic mean. `untested` counts the ranked pairs with too few models for that.
    """
    baseline = baseline or Conventions.of(results).baseline
    if "context" not in results or not (results["context"] == baseline).any():
        raise ResultsError(f"The results have no context {baseline!r}. Name the one to compare with as `baseline`.")
    ranks = rank_contexts(
        results,
        measure,
        unit=unit,
        usable_only=usable_only,
        higher_is_better=higher_is_better,
        variant=variant,
        baseline=baseline,
        resamples=0,
    )
    return count_verdicts(ranks[~ranks["generator"].isin(Conventions.of(results).controls)], baseline)


def count_verdicts(ranks: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Turn the ranks from `rank_contexts` into the counts that `compare_contexts` describes."""
    key = [*BLOCK, "generator"]
    of_baseline = ranks.loc[ranks["context"] == baseline, [*key, "metric", "rank"]]
    # Every context with every case, so that one with no rows at all is counted too.
    contexts = ranks.loc[ranks["context"] != baseline, ["context"]].drop_duplicates()
    pairs = ranks[[*key, "metric"]].drop_duplicates().merge(contexts, "cross").merge(ranks, "left")
    pairs = pairs.merge(of_baseline, "left", [*key, "metric"], suffixes=("", "_baseline"))
    # Only metrics under which both have a rank count, or a gap would pass for a difference.
    gaps = (pairs["rank"] - pairs["rank_baseline"]).astype(float)
    by_pair = pairs.assign(gap=gaps).groupby([*key, "context"], sort=False)
    gap, p = by_pair["gap"].mean(), by_pair["p"].agg(lambda p_values: combined_p(p_values.dropna()))
    verdicts = pd.DataFrame({"better": gap < 0, "equal": gap == 0, "worse": gap > 0, "unranked": gap.isna()})
    verdicts["significantly_better"] = (gap < 0) & (p < ALPHA)
    verdicts["significantly_worse"] = (gap > 0) & (p < ALPHA)
    verdicts["untested"] = gap.notna() & p.isna()
    return verdicts.groupby(["experiment", "variant", "context"], sort=False).sum().reset_index()


class _Ranking:
    """A ranking orders the treatments of one block and metric, and keeps the model that each value came from."""

    def __init__(self, rows: pd.DataFrame, unit: Unit, conventions: Conventions, options: dict[str, Any]) -> None:
        self._options, self._controls = options, conventions.controls
        # What is compared in a test, where that is not what is ranked.
        self._tested: dict[Treatment, NDArray[np.float64]] = {}
        if unit == "run" and (weighed := pooled_for_ranks(rows, options["variant"], _TREATMENT)) is not rows:
            self._tested = {
                key: own.to_numpy() for key, own in cut_equally(rows, _TREATMENT).groupby(_TREATMENT)["value"]
            }
            rows = weighed
        model = rows.groupby(["context", *MODEL]).ngroup().to_numpy()
        self._models = {context: np.unique(model[at]) for context, at in rows.groupby("context").indices.items()}
        self._can_resample = any(len(models) > 1 for models in self._models.values())
        self._unit = unit if self._can_resample else "run"
        self._runs_stand_in = self._unit != unit
        values = rows["value"].to_numpy()
        # For each treatment, its values, and the model that each came from.
        self._treatments: dict[Treatment, tuple[NDArray[np.float64], NDArray[np.int64]]] = {}
        positions = rows.groupby(_TREATMENT).indices
        for treatment in rows.groupby(_TREATMENT).size().index:
            own_values, own_model = values[positions[treatment]], model[positions[treatment]]
            if self._unit == "model":
                own_model, index = np.unique(own_model, return_inverse=True)
                own_values = np.bincount(index, own_values) / np.bincount(index)
            elif len(own_values) == 1:
                own_values = conventions.as_runs(own_values)
                own_model = own_model.repeat(len(own_values))
            self._treatments[treatment] = own_values, own_model
        self._model_count = int(model.max()) + 1
        self._ranks = self._rank(np.ones(self._model_count, dtype=np.int64))

    def _rank(self, times_drawn: NDArray[np.int64]) -> dict[Treatment, int]:
        """Rank the treatments but for controls, with each model's values counted as often as the model was drawn."""
        groups = {
            treatment: np.repeat(values, times_drawn[model])
            for treatment, (values, model) in self._treatments.items()
            if treatment[1] not in self._controls
        }
        return rank_groups(groups, **self._options)

    def records(self, baseline: str) -> dict[Treatment, dict[str, Any]]:
        return {
            treatment: dict(zip(_TREATMENT, treatment, strict=True))
            | {"unit": self._unit, "models": len(set(model)), "median": np.median(values), "mean": values.mean()}
            | {"rank": self._ranks.get(treatment), "p": self._p_value(treatment, (baseline, treatment[1]))}
            for treatment, (values, model) in self._treatments.items()
        }

    def _p_value(self, treatment: Treatment, reference: Treatment) -> float:
        # Runs may stand in for a rank. In a test, they would turn training noise into significance.
        if treatment == reference or self._runs_stand_in or not {treatment, reference} <= self._ranks.keys():
            return np.nan
        return difference_p(*(self._tested.get(each, self._treatments[each][0]) for each in (treatment, reference)))

    def stabilities(self, resamples: int, random: np.random.Generator) -> dict[Treatment, dict[str, Any]]:
        """Resample the models, and return how often each rank stays the same, with its 90% interval.

        Models are drawn within each context, and bring all their generators and runs with them.
        """
        if not resamples or not self._can_resample or not self._ranks:
            return {}
        drawn = np.hstack([random.choice(models, (resamples, len(models))) for models in self._models.values()])
        samples = [self._rank(np.bincount(models, minlength=self._model_count)) for models in drawn]
        stabilities = {}
        for treatment, rank in self._ranks.items():
            if again := [sample[treatment] for sample in samples if treatment in sample]:
                low, high = np.quantile(again, _INTERVAL, method="nearest")
                stabilities[treatment] = {
                    "stability": again.count(rank) / len(again),
                    "rank_low": low,
                    "rank_high": high,
                }
        return stabilities
