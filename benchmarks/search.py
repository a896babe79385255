"""Compare the confirmed worst case that a search finds with that of a Latin hypercube, over five seeds.

A search whose one generation holds all its trials is a Latin hypercube, so both sides are confirmed in the same way.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from analysis.results.folder import ResultFolder
from benchmarks.common import arguments, report
from sweeps.studyfile.source import to_yaml
from tests.studies import run_here

SEEDS = range(5)
MODELS = 90
# Each with the lowest accuracy that counts, and positive rates within 0.2 of its own.
DATASETS = {"german": (0.70, [0.5, 0.9]), "adult": (0.80, [0.05, 0.45])}
# Trials, and how many of them make a generation.
DESIGNS = {"hypercube": (MODELS, MODELS), "search": (MODELS, 5), "third": (MODELS // 3, 5)}
SPACE = {"learning_rate": {"min": 1e-4, "max": 0.1}, "l2": {"min": 1e-5, "max": 0.01}, "batch_size": [64, 128, 256]}
SPACE |= {"epochs": {"min": 10, "max": 30}, "units": [16, 32, 64], "layers": {"min": 2, "max": 4}}


def worst_cases(dataset: str, seed: int, data: Path | None) -> dict:
    """The discriminating share of the input space, in percent; 0 where no setting was confirmed."""
    min_accuracy, rates = DATASETS[dataset]
    contexts = ["hyperparameters", "selection_bias", {"name": "label_bias", "range": rates}]
    search = {"maximise": "idi_percent", "min_accuracy": min_accuracy, "contexts": contexts}
    study = {"seed": seed, "runs": 9, "datasets": [{"name": dataset, "max_rows": 10_000}]}
    study["models"] = [{"name": "mlp", "hyperparameters": SPACE}]
    study["experiments"] = [{"kind": "fairness", "generators": ["random"]}]
    found = {"dataset": dataset, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        for design, (trials, generation) in DESIGNS.items():
            path = Path(folder, "study-file.yaml")
            path.write_text(to_yaml(study | {"search": search | {"trials": trials, "generation": generation}}))
            run_here(path, f"{folder}/out", data=data)
            (result,) = ResultFolder(f"{folder}/out").searches
            confirmed = [each for each in result.record["confirmation"] if each["values"]]
            found[design] = confirmed[0]["values"][0] if confirmed else 0
            found[f"{design} counted"] = confirmed[0]["counted"] if confirmed else 0
            found[f"{design} unconfirmed"] = result.front["IDI %"].max()
    return found


def main() -> None:
    data = arguments(__doc__).data
    cases = [(dataset, seed, data) for dataset in DATASETS for seed in SEEDS]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        table = pd.DataFrame(pool.map(worst_cases, *zip(*cases, strict=True)))
    print(table.round(1).to_string(index=False))
    for dataset, own in table.groupby("dataset", sort=False):
        means = own[list(DESIGNS)].mean()
        for design, models in (("search", MODELS), ("third", MODELS // 3)):
            wins = (own[design] >= own["hypercube"]).sum()
            figures = (
                f"IDI % {means[design]:.1f} against {means['hypercube']:.1f}, as high in {wins} of {len(own)} seeds"
            )
            what = f"A search of {models} models against a hypercube of {MODELS}, on {dataset}"
            report(what, figures, means[design] / means["hypercube"], at_least=1)


if __name__ == "__main__":
    main()
