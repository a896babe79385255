"""Print, as lines of JSON, how fast a GPU trains and generates against one core. `gpu_check` runs it."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch

from dlqa_core.base.devices import clock, fault_of, use_float32
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Architecture, TrainingSpec
from dlqa_core.models.mlp import Mlp
from tests.helpers import images_of, loans, loans_table, recipe_of, run_fairness
from tests.second_device import second_device


def workloads(device: torch.device) -> Iterator[tuple[str, Callable[[], float]]]:
    """Yield the name of each rate, and a function that does some work and returns how much."""
    random = np.random.default_rng(0)
    further = pd.DataFrame(random.integers(0, 10, (6000, 8))).add_prefix("column")
    table = loans_table(loans(6000).join(further))

    def trained(hidden: tuple[int, ...], members: int, batch_size: int) -> list:
        recipe = recipe_of(Mlp(hidden=hidden), batch_size=batch_size, epochs=1)
        specs = [TrainingSpec(recipe, table.train, str(each)) for each in range(members)]
        return Mlp(hidden=hidden).train(table, specs, device)

    yield "Training 30 of 4 x 32, batch 32: rows/s", lambda: len(trained((32,) * 4, 30, 32)) * len(table.train)
    yield "Training 4 x 1,024, batch 128: rows/s", lambda: len(trained((1024,) * 4, 1, 128)) * len(table.train)
    for hidden in ((32,) * 3, (128,) * 6):
        subject = Subject(ModelUnderTest(trained(hidden, 1, 64)[0], table.input_shape, device), table, table.train)
        for metric in ("nc", "dsa"):

            def checks(subject: Subject = subject, metric: str = metric) -> float:
                rows = run_fairness(subject, "adf", metric, range(30), naturalness=False).rows
                return sum(row.value for row in rows if row.measure == "checks")

            yield f"ADF under {metric.upper()}, {len(hidden)} x {hidden[0]}: checks/s", checks

    images = images_of(random.integers(0, 256, (400, 3, 32, 32), np.uint8), np.arange(400) % 10)
    resnet = Architecture.named("resnet20")()
    spec = TrainingSpec(recipe_of(resnet, epochs=1, batch_size=128), images.train, "0")
    yield "Training a ResNet-20: images/s", lambda: len(resnet.train(images, [spec], device)) * len(images.train)


def rates(device: torch.device) -> dict[str, float]:
    measured = {}
    for name, work in workloads(device):
        work()  # loads the kernels and fits the metric
        started = clock(device)
        measured[name] = work() / (clock(device) - started)
    return measured


def main() -> None:
    torch.set_num_threads(1)
    use_float32()
    with second_device() if "DLQA_STAND_IN" in os.environ else contextlib.nullcontext():
        if fault := fault_of(torch.device("cuda")):
            sys.exit(f"PyTorch cannot use a GPU here: {fault}.")
        print(json.dumps({"Device": f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"}), flush=True)
        on_gpu = rates(torch.device("cuda"))
    for name, rate in rates(torch.device("cpu")).items():
        text = f"{on_gpu[name]:,.0f}, which is {on_gpu[name] / rate:.2g} times one core's {rate:,.0f}"
        print(json.dumps({name: text}), flush=True)


if __name__ == "__main__":
    main()
