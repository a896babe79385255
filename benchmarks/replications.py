"""Write the tables behind docs/replications.md, one for each study, into docs/findings/.

A row has a `mean` and the `margin` of its 95% interval, which is `over` so many datasets, models or runs.
`difference` is from the method that `against` names, on the same model and in the same run.
"""

import argparse
import math
from collections import defaultdict
from pathlib import Path

import pandas as pd
from scipy.stats import pearsonr

import analysis
from analysis.questions.fol import model_states
from analysis.questions.intervals import Estimate, estimate
from analysis.results.wording import counted
from benchmarks.findings import OUT

CASE = ["experiment", "dataset", "model", "context", "variant", "generator", "metric", "measure"]
# By study, the measures that the page quotes.
MEASURES = {
    "byun": ["ratio_to_ideal", "held_out_accuracy", "retrained_accuracy"],
    "byun-manifold": [
        *("failure_rate", "suite_size", "balance_similarity", "retrained_accuracy"),
        *("validity", "corrected_accuracy", "mismatches", "false_positive_ratio", "label_accuracy"),
    ],
    "cats-cifar": ["auroc", "fpr_at_95_tpr", "tpr_99", "failures_tpr_99", "benign_tpr_99", "benign", "static_quality"],
    "cats-detectors": ["auroc", "fpr_at_95_tpr", "tpr_99"],
    "cats-fuzzing": ["failures_tpr_99", "benign_tpr_99", "benign", "static_quality"],
    "deeplogic": ["apfd_normalised"],
    "deeplogic-wide": ["apfd_normalised", "rda"],
    "quote-correlation": [],
    "quote-faces": ["brightness_contrast_share"],
    "quote-fuzzers": ["static_quality", "tests"],
    "quote-mnist": ["static_quality", "adaptive_quality"],
    "quote-selection": ["static_quality"],
    "quote-transfer": ["static_quality", "adaptive_quality", "random_fairness", "transfer_autoattack"],
}
# The `metric` of the rows about a model before any retraining.
ORIGINAL = "original model"
# The page also quotes by how much the first of each pair exceeds the second.
PAIRS = [
    ("failures_tpr_99", "benign_tpr_99"),
    ("peer_accuracy_familiar", "peer_accuracy_unfamiliar"),
    ("fol_aequitas", "fol_adf"),
    ("fol_fgsm", "fol_pgd"),
]
# Each method is set against the first of these that has rivals in its experiment.
REFERENCES = {
    "prioritisation": [("metric", "deepgini"), ("metric", "random")],
    "ood": [("metric", "outlier_exposure")],
    "fuzzing": [("metric", "none")],
    "enhancement": [
        ("metric", "random"),
        ("generator", "adapt"),
        ("generator", "adf"),
        ("variant", "failures_per_input=1"),
    ],
    "selection": [("metric", "none")],
    "manifold": [("generator", "random")],
}


def quoted(rows: pd.DataFrame, kind: str, measures: list[str]) -> pd.DataFrame:
    """Return the values of one experiment that the page quotes, with a row for each case, model and run."""
    keys = [*CASE[:-1], "setting", "run"]
    final = rows[rows["step"].isna()]
    parts = [final[final["measure"].isin(measures)]]
    if kind == "enhancement":
        original = rows[rows["step"] == 0].assign(metric=ORIGINAL, variant="").drop_duplicates([*keys, "measure"])
        parts.append(original[original["measure"].isin({"random_fairness", "adaptive_quality"} & {*measures})])
    # FOL is compared on the original model, which all generators meet.
    wide = (original if kind == "enhancement" else final).pivot_table("value", keys, "measure")
    for first, second in PAIRS:
        if first in wide and second in wide:
            difference = (wide[first] - wide[second]).rename("value").reset_index()
            parts.append(difference.assign(measure=f"{first} less {second}"))
    return pd.concat(parts)[[*keys, "measure", "value"]].dropna(subset="value")


def with_pooled(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Add rows for the mean over all outlier sets or mutators but `test`, or else over three or more datasets."""
    if kind in ("ood", "fuzzing") and rows["generator"].nunique() > 1:
        return pd.concat([rows, rows[rows["generator"] != "test"].assign(generator="mean")])
    if rows["dataset"].nunique() > 2:
        # Models of one dataset are alike, so each dataset counts as one model.
        return pd.concat([rows, rows.assign(dataset="all", setting=rows["dataset"].factorize()[0])])
    return rows


def with_differences(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Add each value's difference from that of the reference method, on the same model and in the same run."""
    for column, name in REFERENCES.get(kind, []):
        if (rows[column] == name).any() and len(set(rows[column]) - {ORIGINAL, ""}) > 1:
            same = [each for each in (*CASE, "setting", "run") if each != column]
            reference = rows.loc[rows[column] == name, [*same, "value"]].rename(columns={"value": "reference"})
            paired = rows.merge(reference, how="left", on=same)
            return paired.assign(against=name, difference=paired["value"] - paired["reference"])
    return rows.assign(against="", difference=math.nan)


def summary(rows: pd.DataFrame) -> pd.Series:
    models = rows["setting"].nunique()
    over = counted(rows["run"].nunique(), "run")
    if models > 1:
        over = f"{models} {'datasets' if rows.name[1] == 'all' else 'models'}"
    figures = [over, *_estimate(rows, "value"), rows["against"].iloc[0], *_estimate(rows, "difference")]
    return pd.Series(figures, ["over", "mean", "margin", "against", "difference", "difference_margin"])


def _estimate(rows: pd.DataFrame, column: str) -> Estimate:
    by_model = rows.pivot_table(column, "setting", "run")
    if by_model.empty:
        return Estimate(math.nan, math.nan)
    mean, margin = estimate(by_model)
    # Copies of one value, as from a detector that ignores the model, give no interval.
    return Estimate(mean, margin if margin > 1e-12 else math.nan)


def table(results: pd.DataFrame, measures: list[str]) -> pd.DataFrame:
    usable = results[(results["status"] == "ok") & (results["kind"] != "training")].astype(dict.fromkeys(CASE, "str"))
    rows = pd.concat(
        with_pooled(with_differences(quoted(own, kind, measures), kind), kind)
        for (kind, _), own in usable.groupby(["kind", "experiment"])
    )
    return rows.groupby(CASE, sort=False).apply(summary).reset_index()


def fol_intervals(results: pd.DataFrame) -> pd.DataFrame:
    """Return Pearson's r of FOL and static quality over each dataset's models, with Fisher's 95% interval.

    The rows for `tables` have the mean r over those, and its t interval.
    """
    states, records = model_states(results[results["kind"] == "enhancement"]), []
    for has_original, chosen in ((True, states), (False, states[states["step"] > 0])):
        of_tables = []
        for (experiment, dataset), own in chosen.groupby(["experiment", "dataset"]):
            test = pearsonr(own["fol"], own["static_quality"])
            records.append([dataset, has_original, test.statistic, *test.confidence_interval()])
            if experiment == "fairness":
                of_tables.append(test.statistic)
        mean, margin = estimate([of_tables])
        records.append(["tables", has_original, mean, max(-1, mean - margin), min(1, mean + margin)])
    return pd.DataFrame(records, columns=["dataset", "has_original", "r", "low", "high"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    words = "each is named after its study; NAME.1, NAME.2 and so on hold a study of one model under further seeds"
    parser.add_argument("folders", type=Path, nargs="+", help=words)
    studies = defaultdict(list)
    for folder in parser.parse_args().folders:
        results = analysis.load_results(folder)
        studies[folder.stem].append(results.assign(setting=results["setting"] + len(studies[folder.stem])))
    for name, seeds in studies.items():
        tables = {name: table(pd.concat(seeds), MEASURES[name])}
        if name == "quote-correlation":
            tables[f"{name}-r"] = fol_intervals(seeds[0])
        for file, own in tables.items():
            own.convert_dtypes().to_csv(OUT / f"{file}.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
