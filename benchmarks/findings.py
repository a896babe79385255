"""Write the tables and figures in docs/findings/ from the results of `contexts-matter-small` and `adf-original`."""

import argparse
from pathlib import Path

import pandas as pd

import analysis
from analysis.questions.contexts import VERDICTS
from analysis.report import figures
from analysis.report.style import style

OUT = Path(__file__).parents[1] / "docs" / "findings"
MEASURES = ("adequacy", "idi_percent")
# The paper's way, then without unusable models, then with each model's mean as one value.
WAYS = {"runs": ("run", False), "runs, usable": ("run", True), "models, usable": ("model", True)}


def each_way(question) -> pd.DataFrame:
    parts = {way: question(unit=unit, usable_only=usable) for way, (unit, usable) in WAYS.items()}
    return pd.concat(parts, names=["way"]).reset_index("way")


def seed_control(fairness: pd.DataFrame) -> pd.DataFrame:
    """Half of the baseline's seeds, as if they were a context."""
    baseline = fairness[fairness["context"] == "baseline"]
    return baseline.assign(context=baseline["context"].where(baseline["setting"] < 5, "other seeds"))


def against_baseline(fairness: pd.DataFrame, **way) -> pd.DataFrame:
    columns = ["measure", "context", *VERDICTS, "unranked", "significantly_better", "significantly_worse"]
    return pd.concat(
        analysis.compare_contexts(rows, measure, **way).assign(measure=measure)[columns]
        for measure in MEASURES
        for rows in (fairness, seed_control(fairness))
    )


def settings_differ(results: pd.DataFrame, **way) -> pd.DataFrame:
    tests = pd.concat(analysis.compare_settings(results, each, **way).assign(measure=each) for each in MEASURES)
    tests = tests.dropna(subset="p").assign(
        raw_below=lambda own: own["hmp"] < 0.05,
        calibrated_below=lambda own: own["p"] < 0.05,
        ratio=lambda own: own["spread"] / own["control_spread"].where(own["control_spread"] > 0),
    )
    counts = {name: (name, "sum") for name in ("raw_below", "calibrated_below")}
    by_case = tests.groupby(["measure", "experiment", "context"], sort=False)
    return by_case.agg(cases=("p", "size"), **counts, spread_over_seeds=("ratio", "median")).reset_index()


def landscapes(rows: pd.DataFrame, **way) -> pd.DataFrame:
    cases = analysis.compare_landscapes(rows, **way).assign(varies=lambda own: own["cv_percent"] > 5)
    summary = {"cases": ("cv_percent", "count"), "mean": ("mean", "mean"), "median": ("mean", "median")}
    summary |= {"cv_above_5": ("varies", "sum"), "median_cv": ("cv_percent", "median")}
    every = pd.concat([cases.assign(metric="all"), cases])
    return every.groupby(["measure", "metric", "context"], sort=False).agg(**summary).reset_index()


def correlations(fairness: pd.DataFrame, **way) -> pd.DataFrame:
    return analysis.correlate_measures(fairness, **way)[["context", "metric", "rho", "within_rho"]]


def model_means(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[(results["measure"] == "idi_percent") & (results["status"] == "ok")]
    return rows.groupby(["dataset", "context", "setting", "generator"], sort=False)["value"].mean().reset_index()


def levels(results: pd.DataFrame) -> pd.DataFrame:
    """Over the usable models: their accuracy, each generator's IDI % and each metric's adequacy."""
    usable = results[results["status"] == "ok"]
    parts = [
        usable[usable["measure"] == "accuracy"]
        .groupby("context", sort=False)["value"]
        .agg(usable="size", accuracy="mean"),
        model_means(results).pivot_table("value", "context", "generator"),
        usable[usable["measure"] == "adequacy"].pivot_table("value", "context", "metric"),
    ]
    return pd.concat(parts, axis=1).reset_index()


def original_budget(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[(results["kind"] == "fairness") & (results["status"] == "ok")]
    rows = rows.assign(
        measure=rows["measure"].mask(rows["variant"].str.contains("local_steps=0"), "global_" + rows["measure"])
    )
    means = rows.pivot_table("value", ["dataset", "generator"], "measure")
    means["seconds_per_1000_idis"] = 1000 * means["seconds"] / means["idis"]
    return means[["global_idis", "idis", "idi_percent", "seconds_per_1000_idis"]].reset_index()


def released_ranks(path: Path) -> pd.DataFrame:
    """Ranked as ours are, with NBC and SNAC minimised."""
    cells = pd.read_csv(path).rename(columns={"idi_pct": "idi_percent"})
    cells["adequacy"] = cells["adequacy"].mask(cells["metric"].isin(["NBC", "SNAC"]), -cells["adequacy"])
    counts = pd.concat(analysis.compare_contexts(cells, each).assign(measure=each) for each in MEASURES)
    return counts[["measure", "context", *VERDICTS]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("original", type=Path)
    parser.add_argument(
        "--released", type=Path, help="the paper's released values, as a CSV file with a row per setting"
    )
    folders = parser.parse_args()
    results = analysis.load_results(folders.study)
    results = results[results["measure"].isin([*MEASURES, "accuracy", "fdc", "correlation_length"])]
    fairness, landscape = (results[results["experiment"] == each] for each in ("fairness", "landscape"))
    tables = {
        "levels": levels(results),
        "against-baseline": each_way(lambda **way: against_baseline(fairness, **way)),
        "settings": settings_differ(results, unit="run"),
        "settings-usable": settings_differ(results, unit="run", usable_only=True),
        "landscapes": each_way(lambda **way: landscapes(landscape, **way)),
        "correlations": each_way(lambda **way: correlations(fairness, **way)),
        "original-budget": original_budget(analysis.load_results(folders.original)),
    }
    tables |= {"released-ranks": released_ranks(folders.released)} if folders.released else {}
    OUT.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(OUT / f"{name}.csv", index=False, float_format="%.4g")
    means = model_means(results)
    with style():
        points = means.assign(panel=means["dataset"], x=means["context"], series=means["generator"])
        figures.strips(points, "IDI %").savefig(OUT / "idi-percent.png", dpi=110)


if __name__ == "__main__":
    main()
