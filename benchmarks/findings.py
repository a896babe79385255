"""Write the tables and the figure in docs/findings/ from the result folders of the `contexts-matter` studies."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import analysis
from analysis.questions.context_effects import context_effects
from analysis.questions.contexts import VERDICTS
from analysis.questions.intervals import Estimate, estimate
from analysis.questions.landscapes import less_shuffled
from analysis.report import figures
from analysis.report.style import style
from analysis.results.table import observations

OUT = Path(__file__).parents[1] / "docs" / "findings"
MEASURES = ("adequacy", "idi_percent")
OF_LANDSCAPES = ("fdc", "fdc_shuffled", "correlation_length")
MODEL = ["dataset", "context", "setting"]


def over_tables(values: pd.Series) -> Estimate:
    """Estimate the mean of one value for each table, of which some may be missing."""
    return estimate([values]) if values.notna().any() else Estimate(np.nan, np.nan)


def with_seed_control(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the rows, and the baseline's with half of its seeds made into a context."""
    baseline = rows[rows["context"] == "baseline"]
    return [rows, baseline.assign(context=baseline["context"].where(baseline["setting"] < 5, "other seeds"))]


def as_in_paper(results: pd.DataFrame) -> pd.DataFrame:
    """Negate the adequacy of the metrics that are minimised, so that higher is better."""
    is_minimised = (results["measure"] == "adequacy") & (results["better"] == "lower")
    return results.assign(value=results["value"].mask(is_minimised, -results["value"]))


def effects(results: pd.DataFrame) -> pd.DataFrame:
    """Return each context's mean less the baseline's, over usable models, and on how many tables it is higher.

    `difference` has an interval over the models of these very tables. `rise` has one over the tables, which also allows
    for how tables differ.
    """
    signed, records = as_in_paper(results), []
    adequacy = signed[signed["measure"] == "adequacy"]
    quantities = {
        "IDI % of random": (signed[signed["experiment"] == "control"], "idi_percent"),
        "IDI % of the generators": (signed[signed["experiment"] == "fairness"], "idi_percent"),
        "adequacy": (adequacy, "adequacy"),
        **{f"adequacy of {metric}": (own, "adequacy") for metric, own in adequacy.groupby("metric")},
        **{measure: (signed, measure) for measure in OF_LANDSCAPES},
        **{
            f"{measure} of {metric}": (own, measure)
            for metric, own in signed[signed["metric"].isin(["dsa", "lsa", "nc"])].groupby("metric")
            for measure in ("fdc", "fdc_shuffled")
        },
        "fdc less its control": (less_shuffled(signed), "fdc_less_shuffled"),
    }
    for name, (rows, measure) in quantities.items():
        for own in with_seed_control(observations(rows, measure, usable_only=True).astype({"context": "str"})):
            means = own.pivot_table("value", "dataset", "context")
            rises = means.sub(means["baseline"], axis=0)
            counts = pd.DataFrame({"tables": rises.count(), "tables_higher": (rises > 0).sum()})
            counts["rise"], counts["margin_over_tables"] = rises.mean(), rises.apply(lambda x: over_tables(x).margin)
            records.append(context_effects(own, "baseline").join(counts, on="context").assign(quantity=name))
    return pd.concat(records).set_index("quantity").reset_index()


def at_full_size(narrowed: pd.DataFrame, full: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the effects on each table that the full study ran on, in that study and in the narrowed one."""
    # The full study has only one reading of each bias.
    narrowed = narrowed[~narrowed["context"].isin(["selection_bias", "shared_label_bias"])]
    contexts = narrowed["context"].astype("str").replace("selection_in_positives", "selection_bias")
    narrowed = narrowed.assign(context=contexts)
    parts = {}
    for results in full:
        for dataset, own in results.groupby("dataset"):
            parts[dataset, "full"] = effects(own)
            parts[dataset, "narrowed"] = effects(narrowed[narrowed["dataset"] == dataset])
    return pd.concat(parts, names=["dataset", "size"]).loc[:, :"high"].reset_index(["dataset", "size"])


def against_baseline(results: pd.DataFrame) -> pd.DataFrame:
    """Count the pairs of a dataset and a generator as the paper does, and again without the unusable models."""
    return pd.concat(
        analysis.compare_contexts(rows, measure, unit="run", usable_only=usable_only).assign(
            measure=measure, usable_only=usable_only
        )[["usable_only", "measure", "context", *VERDICTS, "unranked"]]
        for usable_only in (False, True)
        for measure in MEASURES
        for rows in with_seed_control(results[results["experiment"] == "fairness"])
    )


def settings_differ(results: pd.DataFrame) -> pd.DataFrame:
    """Count the cases whose settings differ, and give their spread as a multiple of that between seeds."""
    rows, records = results[results["experiment"] == "fairness"], []
    for measure in MEASURES:
        tests = analysis.compare_settings(rows, measure, unit="run", usable_only=True).dropna(subset="p")
        ratios = tests["spread"] / tests["control_spread"]
        tests["log_ratio"] = np.log(ratios.where(ratios.between(0, np.inf, inclusive="neither")))
        for context, own in tests.groupby("context", sort=False):
            mean, margin = over_tables(own.groupby("dataset")["log_ratio"].mean())
            spread = dict(zip(("spread", "low", "high"), np.exp([mean, mean - margin, mean + margin]), strict=True))
            counts = {"cases": len(own), "differ": (own["p"] < 0.05).sum()}
            records.append({"measure": measure, "context": context} | counts | spread)
    return pd.DataFrame(records)


def correlations(results: pd.DataFrame) -> pd.DataFrame:
    """Return rho of the models' adequacy and IDI % within a table and a generator, and with the models shuffled."""
    rows = as_in_paper(results).query("experiment == 'fairness' and status == 'ok' and measure in @MEASURES")
    means = rows.pivot_table("value", ["metric", "generator", *MODEL], "measure").dropna()
    random = np.random.default_rng(0)

    def rhos(own: pd.DataFrame) -> pd.Series:
        x, y = own["adequacy"].to_numpy(), own["idi_percent"].to_numpy()
        both = {"rho": y, "shuffled": random.permutation(y)}
        return pd.Series(
            {name: analysis.spearman(x, each).rho if len(x) > 3 else np.nan for name, each in both.items()}
        )

    within = means.groupby(["metric", "context", "dataset", "generator"]).apply(rhos)
    within = pd.concat([within, within.rename(lambda _: "all", level="context")])
    records = []
    for (metric, context), own in within.groupby(["metric", "context"]):
        by_table = own.groupby("dataset").mean()
        rho, margin = over_tables(by_table["rho"])
        records.append([metric, context, rho, margin, by_table["shuffled"].mean()])
    return pd.DataFrame(records, columns=["metric", "context", "rho", "margin", "shuffled"])


def levels(results: pd.DataFrame) -> pd.DataFrame:
    """Return each context's count of usable models, their accuracy, and the share of their samples with an FDC."""
    models = results[results["measure"] == "accuracy"].assign(is_usable=lambda own: own["status"] == "ok")
    counts = models.groupby("context", sort=False)["is_usable"].agg(models="size", usable="sum")
    fdc = results.query("measure == 'fdc' and status == 'ok'").assign(value=lambda own: own["value"].notna())
    accuracy = models[models["is_usable"]].groupby("context")["value"].mean().rename("accuracy")
    return counts.join([accuracy, fdc.pivot_table("value", "context", "metric").add_prefix("has_fdc_")]).reset_index()


def learning(folder: Path) -> pd.DataFrame:
    """Return the share of the usable models under the hyperparameter context, by a few parts of their recipes."""
    parts = pd.read_parquet(folder / "settings.parquet").query("context == 'hyperparameters' and part == 'recipe'")
    recipes = parts.pivot(index=["model_id", "status"], columns="parameter", values="number").reset_index()
    words = parts.pivot(index="model_id", columns="parameter", values="text").loc[recipes["model_id"]].reset_index()
    kinds = {
        "optimiser": words["optimiser"],
        "learning rate of 3e-4 or more": recipes["learning_rate"] >= 3e-4,
        "l2 of 1e-3 or less": recipes["l2"] <= 1e-3,
        "more epochs than the median": recipes["epochs"] > recipes["epochs"].median(),
    }
    is_usable = recipes["status"] == "ok"
    shares = {name: is_usable.groupby(own.astype(str)).agg(models="size", usable="sum") for name, own in kinds.items()}
    return pd.concat(shares, names=["part", "value"]).reset_index()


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


def draw(results: pd.DataFrame) -> None:
    rows = results.query("experiment == 'control' and measure == 'idi_percent' and status == 'ok'")
    means = rows.groupby(["dataset", "context"], sort=False)["value"].mean().reset_index()
    with style():
        figure = figures.strips(means.assign(panel="", x=means["context"], series=""), "IDI %")
        figure.savefig(OUT / "idi-percent.png", dpi=170)


def load(folder: Path) -> pd.DataFrame:
    results = analysis.load_results(folder)
    return results[results["measure"].isin([*MEASURES, *OF_LANDSCAPES, "accuracy"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+", help="the first is drawn; each is named by its folder")
    parser.add_argument("--full", type=Path, nargs="+", help="the results of contexts-matter, on any of its tables")
    parser.add_argument("--original", type=Path, help="the results of adf-original")
    parser.add_argument("--released", type=Path, help="the paper's released values, as a CSV file")
    given = parser.parse_args()
    studies = {each.name: load(each) for each in given.studies}
    first = next(iter(studies.values()))
    questions = {"levels": levels, "effects": effects, "against-baseline": against_baseline}
    questions |= {"settings": settings_differ, "correlations": correlations}
    parts = {name: {key: ask(own) for key, own in studies.items()} for name, ask in questions.items()}
    parts["learning"] = {each.name: learning(each) for each in given.studies}
    tables = {name: pd.concat(own, names=["study"]).reset_index("study") for name, own in parts.items()}
    if given.full:
        tables["full-size"] = at_full_size(first, [load(each) for each in given.full])
    if given.original:
        tables["original-budget"] = original_budget(analysis.load_results(given.original))
    if given.released:
        tables["released-ranks"] = released_ranks(given.released)
    for name, table in tables.items():
        table.to_csv(OUT / f"{name}.csv", index=False, float_format="%.4g")
    draw(first)


if __name__ == "__main__":
    main()
