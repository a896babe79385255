"""Write the tables behind docs/replications.md, one for each result folder, into docs/findings/."""

import argparse
from pathlib import Path

import pandas as pd

import analysis
from benchmarks.common import mean_and_margin
from benchmarks.findings import OUT

CASE = ["experiment", "dataset", "model", "context", "variant", "generator"]
# By kind of experiment, the measures that the page quotes.
MEASURES = {
    "prioritisation": ["apfd_normalised", "ratio_to_ideal", "rda"],
    "ood": ["auroc", "fpr_at_95_tpr", "tpr_95", "tpr_99"],
    "fuzzing": ["failures_tpr_99", "benign_tpr_99", "peer_accuracy_familiar", "peer_accuracy_unfamiliar"],
    "enhancement": ["static_quality", "adaptive_quality", "clean_accuracy", "random_fairness", "fol", "tests"],
    "fairness": ["brightness_contrast_share", "idi_percent"],
}
# Each method is set against the first of these that its experiment has.
REFERENCES = {"prioritisation": ["deepgini", "random"], "ood": ["outlier_exposure"], "enhancement": ["random"]}


def with_differences(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Add each value's difference from that of the reference method, on the same model and in the same run."""
    against = next((each for each in REFERENCES.get(kind, []) if (rows["metric"] == each).any()), None)
    same = [*CASE, "setting", "run", "measure"]
    reference = rows.loc[rows["metric"] == against, [*same, "value"]].rename(columns={"value": "reference"})
    paired = rows.merge(reference, how="left", on=same)
    return paired.assign(against=against, difference=paired["value"] - paired["reference"])


def summary(rows: pd.DataFrame) -> pd.Series:
    """Return means with the margins of their 95% intervals, which are over models, or over the runs of a single one."""
    units = rows.groupby("setting" if rows["setting"].nunique() > 1 else "run")[["value", "difference"]].mean()
    figures = [*mean_and_margin(units["value"]), *mean_and_margin(units["difference"])]
    names = ["units", "mean", "margin", "difference", "difference_margin", "against"]
    return pd.Series([units["value"].count(), *figures, rows["against"].iloc[0]], names)


def table(results: pd.DataFrame) -> pd.DataFrame:
    final = results[results["step"].isna() & (results["status"] == "ok") & results["kind"].isin(MEASURES)]
    rows = pd.concat(
        with_differences(own[own["measure"].isin(MEASURES[kind])], kind)
        for (kind, _), own in final.groupby(["kind", "experiment"])
    )
    return rows.groupby([*CASE, "metric", "measure"], sort=False).apply(summary).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each table is named after its folder")
    for folder in parser.parse_args().folders:
        table(analysis.load_results(folder)).convert_dtypes().to_csv(
            OUT / f"{folder.name}.csv", index=False, float_format="%.4g"
        )


if __name__ == "__main__":
    main()
