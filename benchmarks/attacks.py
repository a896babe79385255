"""Time PGD against foolbox, AutoAttack against pyautoattack, and FOL-Fuzz against its one-seed-at-a-time form.

The time on both sides is nearly all in convolution kernels, so the margins are thin.
"""

import contextlib
import io
import random

import foolbox
import torch
from pyautoattack import AutoAttack as TheirAutoAttack

from benchmarks.common import arguments, report, timed, use_one_core
from dlqa_core import load_images
from dlqa_core.data.table import Split
from dlqa_core.generators.attacks.autoattack import AutoAttack
from dlqa_core.generators.attacks.fol_fuzz import FolFuzzAttack
from dlqa_core.generators.attacks.gradient_sign import Pgd
from dlqa_core.generators.attacks.runner import AttackRunner
from dlqa_core.harness.subject import Subject
from tests.helpers import image_subject, plain_module
from tests.plain.attacks import plain_fol_fuzz


def first(subject: Subject, count: int) -> tuple[Split, torch.Tensor, torch.Tensor]:
    split = Split(subject.data.test.inputs[:count], subject.data.test.labels[:count])
    return split, subject.model.as_inputs(split.inputs), torch.tensor(split.labels).long()


def compare_pgd(subject: Subject, epsilon: float, target: float) -> None:
    (split, images, labels), pgd = first(subject, 1000), Pgd(steps=20)
    theirs = foolbox.attacks.LinfPGD(steps=pgd.steps, rel_stepsize=pgd.relative_step)
    model, runner = (
        foolbox.PyTorchModel(plain_module(subject), bounds=(0, 1)),
        AttackRunner(epsilon=epsilon, inputs=1000),
    )
    slow, (_, _, is_broken) = timed(lambda: theirs(model, images, labels, epsilons=epsilon), repeats=3)
    fast, found = timed(lambda: runner.run(pgd, subject, split, "benchmark"), repeats=3)
    full, _ = timed(lambda: runner.run(pgd, subject, split, "benchmark", wants_strongest=True), repeats=3)
    figures = f"{fast:.2f} s ({full:.2f} s in full length) against {slow:.2f} s, {slow / fast:.1f} times; "
    figures += f"robust accuracy {found.withstood.float().mean():.3f} against {1 - is_broken.float().mean():.3f}"
    report(f"PGD at {epsilon}", figures, slow / fast, at_least=target)


def compare_autoattack(subject: Subject, epsilon: float) -> None:
    (split, images, labels), module = first(subject, 100), plain_module(subject)
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = TheirAutoAttack(module, norm="Linf", eps=epsilon, seed=0, device="cpu")
        slow, (_, predicted) = timed(lambda: theirs.run_standard_evaluation(images, labels))
    fast, found = timed(
        lambda: AttackRunner(epsilon=epsilon, inputs=100).run(AutoAttack(), subject, split, "benchmark")
    )
    figures = f"{fast:.1f} s against {slow:.1f} s, {slow / fast:.1f} times; "
    figures += (
        f"robust accuracy {found.withstood.float().mean():.2f} against {(predicted == labels).float().mean():.2f}"
    )
    report(f"AutoAttack at {epsilon}", figures, slow / fast, at_least=1)


def compare_fol_fuzz(subject: Subject) -> None:
    (split, images, labels), module = first(subject, 1000), plain_module(subject).requires_grad_(False)
    runner, is_right = AttackRunner(epsilon=1, inputs=1000), subject.model.scores(images).argmax(dim=1) == labels
    fast, found = timed(lambda: runner.run(FolFuzzAttack(), subject, split, "benchmark"))
    # The plain version would take many minutes, so it is timed on every fifth seed.
    rates = random.Random(0)
    slow, theirs = timed(
        lambda: sum(
            len(plain_fol_fuzz(module, image, label, rate=lambda: rates.uniform(0.5, 1.5)))
            for image, label in zip(images[is_right][::5], labels[is_right][::5], strict=True)
        )
    )
    ratio = len(found.source) / fast / (theirs / slow)
    figures = f"{len(found.source):,} failures in {fast:.1f} s against {theirs:,} in {slow:.1f} s, {ratio:.1f} times"
    report("FOL-Fuzz", figures, ratio, at_least=10)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    subject = image_subject(load_images("mnist", root=data), epochs=2)
    compare_pgd(subject, 0.1, 3)
    compare_pgd(subject, 0.3, 10)
    compare_fol_fuzz(subject)
    compare_autoattack(subject, 0.1)


if __name__ == "__main__":
    main()
