"""Time the training of thirty networks with four layers of 32, at batch 32, as one stack and one after another."""

import torch

from benchmarks.common import report, timed, use_one_core
from dlqa_core import load_dataset
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.mlp import Mlp
from tests.helpers import recipe_of
from tests.plain.training import train_plainly


def main() -> None:
    use_one_core()
    table, architecture = load_dataset("arrests"), Mlp(hidden=(32,) * 4)
    recipe = recipe_of(architecture, batch_size=32, epochs=2)
    specs = [TrainingSpec(recipe, table.train, str(member)) for member in range(30)]
    ours, _ = timed(lambda: architecture.train(table, specs, torch.device("cpu")), repeats=3)
    theirs, _ = timed(lambda: [train_plainly(table.highest, architecture.hidden, each) for each in specs], repeats=3)
    figures = f"{ours:.2f} s against {theirs:.2f} s, {theirs / ours:.0f} times"
    report("Stacked training", figures, theirs / ours, at_least=10)


if __name__ == "__main__":
    main()
