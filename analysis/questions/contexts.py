"""Do contexts change the results against the baseline?"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.questions.pooling import cut_equally, for_ranks
from analysis.questions.ranks import ALPHA, combined_p, difference_p, rank_groups
from analysis.results.table import BLOCK, MODEL, Conventions, Unit, answer, each_group, observations

Subject = tuple[str, str]

VERDICTS = ["better", "equal", "worse"]

_SUBJECT = ["context", "generator"]
_RANK_COLUMNS = [*BLOCK, "metric", *_SUBJECT, "unit", "models", "median", "mean", "rank", "p"]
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
    """The Scott-Knott `rank` of each context and generator, per dataset, model, experiment, variant and metric.

    `stability` is the share of `resamples` of the models in which the rank is the same, and 90% of them lie from
    `rank_low` to `rank_high`. Controls, and subjects with one value, have no rank. Where no context has two
    models, runs are ranked, and the `unit` column says so. Ranks involve no test, so `p` is that of a rank-sum
    test against the same generator under the baseline, or null with too few models for one.
    """
    conventions, records = Conventions.of(results), []
    for names, rows in each_group(observations(results, measure, usable_only=usable_only), [*BLOCK, "metric"]):
        ranking = _Ranking(
            rows,
            conventions.chosen_unit(unit),
            conventions,
            {"higher_is_better": conventions.higher_is_better(names, measure, higher_is_better), "variant": variant},
        )
        stabilities = ranking.stabilities(resamples, np.random.default_rng(seed))
        records += [
            names | record | stabilities.get(subject, {})
            for subject, record in ranking.records(baseline or conventions.baseline).items()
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
    """Per context: how many dataset-generator pairs rank `better` than, `equal` to and `worse` than their baseline.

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
    """The subjects of one block and metric, each with the values of each of its models."""

    def __init__(self, rows: pd.DataFrame, unit: Unit, conventions: Conventions, options: dict[str, Any]) -> None:
        self._options, self._controls = options, conventions.controls
        # What is compared in a test, where that is not what is ranked.
        self._tested: dict[Subject, NDArray[np.float64]] = {}
        if unit == "run" and (weighed := for_ranks(rows, options["variant"], _SUBJECT)) is not rows:
            self._tested = {key: own.to_numpy() for key, own in cut_equally(rows, _SUBJECT).groupby(_SUBJECT)["value"]}
            rows = weighed
        model = rows.groupby(["context", *MODEL]).ngroup().to_numpy()
        self._models = {context: np.unique(model[at]) for context, at in rows.groupby("context").indices.items()}
        self._can_resample = any(len(models) > 1 for models in self._models.values())
        self._unit = unit if self._can_resample else "run"
        self._runs_stand_in = self._unit != unit
        values = rows["value"].to_numpy()
        # For each subject, its values, and the model that each came from.
        self._subjects: dict[Subject, tuple[NDArray[np.float64], NDArray[np.int64]]] = {}
        positions = rows.groupby(_SUBJECT).indices
        for subject in rows.groupby(_SUBJECT).size().index:
            own_values, own_model = values[positions[subject]], model[positions[subject]]
            if self._unit == "model":
                own_model, index = np.unique(own_model, return_inverse=True)
                own_values = np.bincount(index, own_values) / np.bincount(index)
            elif len(own_values) == 1:
                own_values = conventions.as_runs(own_values)
                own_model = own_model.repeat(len(own_values))
            self._subjects[subject] = own_values, own_model
        self._model_count = int(model.max()) + 1
        self._ranks = self._rank(np.ones(self._model_count, dtype=np.int64))

    def _rank(self, times_drawn: NDArray[np.int64]) -> dict[Subject, int]:
        groups = {
            subject: np.repeat(values, times_drawn[model])
            for subject, (values, model) in self._subjects.items()
            if subject[1] not in self._controls
        }
        return rank_groups(groups, **self._options)

    def records(self, baseline: str) -> dict[Subject, dict[str, Any]]:
        return {
            subject: dict(zip(_SUBJECT, subject, strict=True))
            | {"unit": self._unit, "models": len(set(model)), "median": np.median(values), "mean": values.mean()}
            | {"rank": self._ranks.get(subject), "p": self._p_value(subject, (baseline, subject[1]))}
            for subject, (values, model) in self._subjects.items()
        }

    def _p_value(self, subject: Subject, reference: Subject) -> float:
        # Runs may stand in for a rank. In a test, they would turn training noise into significance.
        if subject == reference or self._runs_stand_in or not {subject, reference} <= self._ranks.keys():
            return np.nan
        return difference_p(*(self._tested.get(each, self._subjects[each][0]) for each in (subject, reference)))

    def stabilities(self, resamples: int, random: np.random.Generator) -> dict[Subject, dict[str, Any]]:
        """Models are drawn within each context, and bring all their generators and runs with them."""
        if not resamples or not self._can_resample or not self._ranks:
            return {}
        drawn = np.hstack([random.choice(models, (resamples, len(models))) for models in self._models.values()])
        samples = [self._rank(np.bincount(models, minlength=self._model_count)) for models in drawn]
        stabilities = {}
        for subject, rank in self._ranks.items():
            if again := [sample[subject] for sample in samples if subject in sample]:
                low, high = np.quantile(again, _INTERVAL, method="nearest")
                stabilities[subject] = {"stability": again.count(rank) / len(again), "rank_low": low, "rank_high": high}
        return stabilities
