"""Time the shared pass and dropout against inference and the additional order against dnn-tip, and measure memory.

Under NC and NBC, LeNet-5 has only a few hundred cells, and dnn-tip too needs only milliseconds.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from dnn_tip.prioritizers import cam

from benchmarks.common import arguments, command_cost, report, timed, use_one_core
from dlqa_core import load_images
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellMask
from dlqa_core.metrics.coverage.profiles import compact, profiles_of
from dlqa_core.metrics.prioritisers.base import Prioritiser, prioritise
from dlqa_core.models.convnets import LeNet5
from tests.helpers import image_subject


def compare_with_inference(subject: Subject, inputs: torch.Tensor) -> None:
    methods = [
        Prioritiser.named(name)() for name in ("deeplogic", "deepgini", "entropy", "mcp", "ctm", "cam", "random")
    ]
    dropout = [Prioritiser.named("dropout")(passes=10)]
    works = [
        lambda: subject.model.scores(inputs),
        *(lambda each=each: prioritise(subject, inputs, each, "") for each in (methods, dropout)),
    ]
    # In turns, as the machine's speed drifts.
    plain, together, dropping = np.min([[timed(work)[0] for work in works] for _ in range(6)], axis=0)
    report(
        "Seven scores",
        f"{together:.2f} s against {plain:.2f} s, {together / plain:.2f} passes",
        together / plain,
        at_most=1.5,
    )
    report("Ten passes of dropout", f"{dropping:.2f} s, {dropping / plain:.1f} passes", dropping / plain, at_most=10)


def compare_additional_order(subject: Subject, inputs: torch.Tensor, name: str) -> None:
    criterion = Metric.named(name)().fitted(subject)
    assert criterion is not None
    hits = criterion.hits(subject.model.trace(inputs))
    mask = hits.numpy()
    if not isinstance(criterion, CellMask):
        mask = torch.zeros(len(hits), criterion.cells + 1, dtype=torch.bool).scatter_(1, hits + 1, True)[:, 1:].numpy()
    fast, _ = timed(lambda: profiles_of(compact(hits)).greedy_order(), repeats=5)
    slow = min(timed(lambda own=own: list(cam(own.sum(axis=1), own)))[0] for own in (mask.copy() for _ in range(2)))
    report(
        f"The additional order under {name}",
        f"{1e3 * fast:.1f} ms against {1e3 * slow:.0f}, {slow / fast:.0f} times",
        slow / fast,
        at_least=10,
    )


def measure_memory(subject: Subject, data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "many.npy", np.resize(subject.data.train.inputs, (100_000, *subject.data.input_shape)))
        (folder / "net.safetensors").write_bytes(subject.weights_file())
        methods = [word for each in ("deeplogic", "dsa", "lsa", "dropout", "kmnc") for word in ("--method", each)]
        options = ["--model", folder / "net.safetensors", "--out", folder]
        if data:
            options += ["--data", data]
        seconds, megabytes = command_cost("prioritise", "mnist", folder / "many.npy", *methods, *options)
    report("100,000 inputs under five methods", f"{megabytes:.0f} MB, in {seconds:.0f} s", megabytes, at_most=2048)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    subject = image_subject(load_images("mnist", root=data), LeNet5(dropout=0.25), epochs=1)
    inputs = subject.model.stored(subject.data.test.inputs)
    compare_with_inference(subject, inputs)
    for name in ("nc", "nbc", "kmnc"):
        compare_additional_order(subject, inputs, name)
    measure_memory(subject, data)


if __name__ == "__main__":
    main()
