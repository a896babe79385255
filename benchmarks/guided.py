"""Measure the queries per second of guided searches on a small network, against its bare batched rate.

A guided round is some hundreds of small operations, of which the network's passes take a quarter of the time.
"""

import torch

from benchmarks.common import arguments, report, use_one_core
from benchmarks.throughput import GENERATORS, RUNS, bare_seconds
from dlqa_core import load_dataset
from dlqa_core.metrics.coverage.base import Metric
from tests.helpers import run_fairness, subject_of, trained_network


def main() -> None:
    use_one_core()
    table = load_dataset("compas", root=arguments(__doc__).data, max_rows=5000)
    network = trained_network(table, (32,) * 3, epochs=5, learning_rate=1e-3, batch_size=256)
    subject = subject_of(network, table)
    for metric in ("nc", "nbc", "snac"):
        Metric.named(metric)().fitted(subject)
        shares = []
        for _ in range(3):
            with torch.no_grad():
                bare = bare_seconds(network, len(table.columns))
            rows = [
                row for each in GENERATORS for row in run_fairness(subject, each, metric, RUNS, naturalness=False).rows
            ]
            queries, seconds = (
                sum(row.value for row in rows if row.measure == each) for each in ("queries", "seconds")
            )
            shares.append((bare * queries / seconds, queries / seconds))
        share, rate = sorted(shares)[1]
        figures = f"{rate:,.0f} queries/s, {share:.0%} of the bare rate"
        report(f"{metric.upper()} on COMPAS, 3 x 32", figures, 100 * share, at_least=35)


if __name__ == "__main__":
    main()
