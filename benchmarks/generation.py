"""Time unguided ADF on Adult at the original papers' budget, against the one-input-at-a-time version."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import arguments, report, timed, use_one_core
from dlqa_core import load_dataset
from dlqa_core.generators.fairness.budget import Budget
from tests.helpers import run_fairness, subject_of, trained_network, values_of
from tests.plain.generators import PlainSearch


def compare(data: Path | None, sensitive: Sequence[str]) -> None:
    table = load_dataset("adult", root=data, sensitive=sensitive)
    network = trained_network(table, hidden=(64, 32, 16, 8, 8), epochs=10, learning_rate=1e-3)
    subject, budget = subject_of(network, table), Budget(seeds=1000, local_steps=1000)
    seconds, outcome = timed(lambda: run_fairness(subject, "adf", budget=budget), repeats=3)
    ours = values_of(outcome)["checks"] / seconds
    # The plain version would take many minutes at the full budget, so it is timed on fewer seeds.
    seconds, plain = timed(
        lambda: PlainSearch(network, table, "adf", "any", seeds=12, local_steps=300).run(), repeats=3
    )
    theirs = len(plain.checked) / seconds
    figures = f"{ours:,.0f} checks/s against {theirs:,.0f}, {ours / theirs:.0f} times"
    report(f"ADF on Adult, {table.group_count} groups", figures, ours / theirs, at_least=100)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    compare(data, ["sex", "race", "age"])
    compare(data, ["sex"])


if __name__ == "__main__":
    main()
