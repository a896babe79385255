"""Measure how near generation comes to the model's bare forward rate, and training to the peak matrix-product rate.

A pass of 3 x 32 takes under 0.1 microseconds. Proposing, judging and recording a check takes about 2, spread over a
hundred small operations. With batches of 16, each training step moves all the weights and Adam's moments for only 16
rows, and updating them tile by tile gains nothing.
"""

from functools import partial

import torch

from benchmarks.common import arguments, report, timed, use_one_core
from dlqa_core import load_dataset
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.mlp import Mlp
from tests.helpers import recipe_of, run_fairness, subject_of, trained_network
from tests.plain.training import train_plainly

GENERATORS = ("aequitas", "adf", "eidig")
METRICS = ("none", "nc", "nbc", "snac", "lsa", "dsa")
# The default network, and the middle of the paper's space.
NETWORKS = {"3 x 32": (32,) * 3, "6 x 128": (128,) * 6}
RUNS = range(30)


def bare_seconds(work, width: int, dtype=torch.float32) -> float:
    """For one row, at the best batch size."""
    batches = (torch.rand(rows, width, dtype=dtype) for rows in (128, 512, 2048, 8192))
    return min(timed(lambda batch=batch: work(batch), repeats=15)[0] / len(batch) for batch in batches)


def generation(table, name: str, hidden: tuple[int, ...]) -> None:
    """The bare time of a cell is that of its passes. LSA and DSA add one product with their references per proposal."""
    network = trained_network(table, hidden, epochs=5, learning_rate=1e-3, batch_size=256)
    subject = subject_of(network, table)
    for metric in METRICS:
        Metric.named(metric)().fitted(subject)
        width = {"lsa": 10, "dsa": hidden[-1]}.get(metric)
        references, bare, spent, checks = torch.rand(width or 1, 1000, dtype=torch.float64), 0.0, 0.0, 0
        for generator in GENERATORS:
            with torch.no_grad():
                forward = bare_seconds(network, len(table.columns))
            seconds, outcome = timed(partial(run_fairness, subject, generator, metric, RUNS))
            own, queries = (
                sum(row.value for row in outcome.rows if row.measure == each) for each in ("checks", "queries")
            )
            proposals = 4 * own * (metric != "none")
            # What is neither a twin nor a proposal is a gradient: a forward and a backward pass.
            bare += forward * (2 * queries - own * table.group_count - proposals)
            bare += proposals * bare_seconds(references.__rmatmul__, width, torch.float64) if width else 0
            spent, checks = spent + seconds, checks + own
        what = f"{'Unguided' if metric == 'none' else metric.upper()}, {name}, {table.group_count} groups"
        figures = f"{checks / spent:,.0f} checks/s, {bare / spent:.0%} of the bare rate"
        report(what, figures, 100 * bare / spent, at_least=40 if metric == "none" else 20)


def wide_training(table, units: int, batch_size: int) -> None:
    square, architecture = torch.rand(1024, 1024), Mlp(hidden=(units,) * 4)
    spec = TrainingSpec(recipe_of(architecture, batch_size=batch_size, epochs=2), table.train.take(slice(4096)), "0")
    peak = 2 * 1024**3 / timed(lambda: square @ square, repeats=10)[0]
    seconds, _ = timed(lambda: architecture.train(table, [spec], torch.device("cpu")), repeats=2)
    # Three products for each layer, but two for the first.
    rate = 2 * 2 * len(spec.data) * (3 * (3 * units + 1) * units + 2 * len(table.columns) * units) / seconds
    figures = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s, {rate / peak:.0%}"
    report(
        f"Training 4 x {units}, batch {batch_size}, Adam",
        figures,
        100 * rate / peak,
        at_least=50 if batch_size == 16 else 60,
    )


def stacking(table) -> None:
    """Each stack is as large as dlqa would make it, up to ten."""
    ratios = {}
    for units, batch_size in ((16, 16), (64, 128), (128, 1024), (256, 16), (256, 1024), (1024, 64), (1024, 1024)):
        architecture = Mlp(hidden=(units,) * 4)
        recipe = recipe_of(architecture, batch_size=batch_size, epochs=1)
        members = range(min(10, architecture.stack_limit(table, recipe)))
        specs = [TrainingSpec(recipe, table.train.take(slice(2048)), str(member)) for member in members]
        ours, _ = timed(lambda: architecture.train(table, specs, torch.device("cpu")), repeats=3)  # noqa: B023
        theirs, _ = timed(lambda: [train_plainly(table.highest, architecture.hidden, each) for each in specs], 3)  # noqa: B023
        ratios[f"4 x {units}, batch {batch_size}"] = theirs / ours
    worst = min(ratios, key=ratios.get)
    figures = f"{ratios[worst]:.2f} ({worst}) to {max(ratios.values()):.1f} times the plain loop"
    report("Stacks of seven shapes", figures, ratios[worst], at_least=1)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    for sensitive in (["sex", "race", "age"], ["sex"]):
        table = load_dataset("adult", root=data, sensitive=sensitive, max_rows=10_000)
        for name, hidden in NETWORKS.items():
            generation(table, name, hidden)
    for units, batch_size in ((1024, 1024), (1024, 128), (512, 128), (1024, 16)):
        wide_training(table, units, batch_size)
    stacking(table)


if __name__ == "__main__":
    main()
