"""Measure the whole `dlqa audit` command, with its report, on Adult and on ten times its rows."""

import tempfile
from pathlib import Path

import pandas as pd
import torch

from benchmarks.common import arguments, command_cost, report
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.fetching import data_root
from dlqa_core.data.loading import read_clean

MODEL = """
import pandas as pd
import torch
from torch import nn

WORDS, MEANS, DEVIATIONS = {words}, {means}, {deviations}

def encode(frame):
    codes = {{name: pd.Index(words).get_indexer(frame[name]) for name, words in WORDS.items()}}
    return ((frame.assign(**codes) - MEANS) / DEVIATIONS).to_numpy()

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
"""


def write_model(folder: Path, adult: pd.DataFrame) -> None:
    features = adult.drop(columns="income")
    words = {name: sorted(features[name].unique()) for name in features.select_dtypes("str")}
    numbers = features.assign(**{name: pd.Index(each).get_indexer(features[name]) for name, each in words.items()})
    source = MODEL.format(words=words, means=numbers.mean().tolist(), deviations=numbers.std().tolist())
    exec(source, made := {})
    inputs, labels = torch.tensor(made["encode"](features)).float(), torch.tensor((adult["income"] == ">50K").tolist())
    optimiser = torch.optim.Adam(made["net"].parameters(), 3e-3)
    for rows in torch.randint(len(labels), (1000, 128)):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            made["net"](inputs[rows])[:, 0], labels[rows].float()
        ).backward()
        optimiser.step()
    torch.save(made["net"].state_dict(), folder / "net.pt")
    (folder / "model.py").write_text(f"{source}net.load_state_dict(torch.load({str(folder / 'net.pt')!r}))\n")


def main() -> None:
    adult = read_clean(CATALOGUE["adult"], data_root(arguments(__doc__).data))
    adult["income"] = adult["income"].str.rstrip(".")
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), adult)
        options = [
            "--label",
            "income",
            "--positive",
            ">50K",
            "--sensitive",
            "sex",
            "--sensitive",
            "race",
            "--out",
            folder,
        ]
        options += ["--model", f"{folder}/model.py:net", "--preprocess", f"{folder}/model.py:encode"]
        costs = []
        for copies in (1, 10):
            pd.concat([adult] * copies).to_csv(f"{folder}/adult.csv", index=False)
            costs.append(min(command_cost("audit", f"{folder}/adult.csv", *options) for _ in range(2)))
    (seconds, megabytes), (more_seconds, more_megabytes) = costs
    report("Audit of Adult, 10 groups", f"{seconds:.1f} s, {megabytes:,.0f} MB", seconds, at_most=10)
    growth = max(more_seconds / seconds, more_megabytes / megabytes)
    report(
        "Ten times the rows", f"{more_seconds:.1f} s, {more_megabytes:,.0f} MB, {growth:.1f} times", growth, at_most=10
    )


if __name__ == "__main__":
    main()
