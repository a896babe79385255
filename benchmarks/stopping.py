"""Measure how many runs a stopping rule saves on German, and whether the ranks agree with those of all 30."""

import tempfile
from pathlib import Path

import pandas as pd

from analysis import load_results, rank_contexts, spearman
from benchmarks.common import arguments, command_cost, report
from benchmarks.search import SPACE
from sweeps.studyfile.source import to_yaml

GRID = {"kind": "fairness", "generators": ["aequitas", "adf", "eidig"], "metrics": ["nc", "lsa"]}
STUDY = {
    "datasets": ["german"],
    "models": [{"name": "mlp", "hyperparameters": SPACE}],
    "contexts": dict.fromkeys(("baseline", "hyperparameters", "selection_bias", "label_bias"), 10),
    "experiments": [GRID],
}
RULES = {
    "5% of the mean": {"min": 5, "max": 30},
    "10% of the mean": {"min": 5, "max": 30, "precision": 0.1},
    "2 points of IDI %": {"min": 5, "max": 30, "margin": 2, "measure": "idi_percent"},
}
CELL = ["context", "setting", "generator", "metric"]


def results_of(runs: object, folder: str, data: Path | None) -> pd.DataFrame:
    """Run r is the same under every rule, so one folder serves them all."""
    study = Path(folder, "study-file.yaml")
    study.write_text(to_yaml(STUDY | {"runs": runs}))
    command_cost("run", study, "--out", f"{folder}/out", *(["--data", data] if data else []))
    results = load_results(f"{folder}/out")
    return results[(results["measure"] == "idi_percent") & (results["status"] == "ok")]


def main() -> None:
    data = arguments(__doc__).data
    with tempfile.TemporaryDirectory() as folder:
        full = results_of(30, folder, data)
        for name, rule in RULES.items():
            stopped = results_of(rule, folder, data)
            errors = (stopped.groupby(CELL)["value"].mean() - full.groupby(CELL)["value"].mean()).abs()
            saved = f"{1 - len(stopped) / len(full):.0%} of {len(full):,} runs saved"
            moved = f"a cell's mean moves by {errors.mean():.2f} points, at most {errors.max():.1f}"
            report(f"Stopping at {name}", f"{saved}; {moved}")
            for unit in ("model", "run"):
                ours, theirs = (
                    rank_contexts(each, "idi_percent", unit=unit, resamples=0)["rank"] for each in (stopped, full)
                )
                gaps, rho = (ours - theirs).abs(), spearman(ours.astype(float), theirs.astype(float)).rho
                equal = f"{(gaps == 0).sum()} of {len(gaps)} ranks equal"
                report(f"Its ranks by {unit}", f"{equal}, none over {gaps.max()} apart, rho {rho:.3f}")


if __name__ == "__main__":
    main()
