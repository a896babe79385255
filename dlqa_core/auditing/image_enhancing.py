"""Keep the retraining of one model of images from taking a failed attack for robustness."""

import dataclasses

from dlqa_core.auditing.image_robustness import ODD_SCALE, TOLERANCE, RobustnessTest
from dlqa_core.auditing.images import doubts_about
from dlqa_core.base.errors import Undefined
from dlqa_core.data.images import Images
from dlqa_core.experiments.enhancement import Enhancement
from dlqa_core.experiments.enhancing.loop import EnhancementResult
from dlqa_core.generators.attacks.gradient_sign import Fgsm, Pgd
from dlqa_core.harness.subject import Subject


def with_backed_validation(experiment: Enhancement) -> Enhancement:
    """Return the experiment with `margin_pgd` behind the attacks that measure robustness, unless it names its own."""
    usual = (Fgsm(random_start=True), Pgd(then_margin=True))
    return dataclasses.replace(experiment, validation=experiment.validation or usual)


def epsilon_of(experiment: Enhancement, subject: Subject[Images]) -> float:
    return subject.data.epsilon if experiment.epsilon is None else experiment.epsilon


def _test_of(experiment: Enhancement, subject: Subject[Images]) -> RobustnessTest:
    """Return a test on the very inputs that measure the experiment's quality."""
    return RobustnessTest(subject, epsilon_of(experiment, subject), experiment.inputs, subject.data.identity)


def require_gradients(experiment: Enhancement, subject: Subject[Images]) -> None:
    """Raise `Undefined` if most of the model's gradients are of no use."""
    probe = _test_of(experiment, subject).probe()
    for fault, share in probe.useless_gradients().items() if probe else ():
        if share > 0.9:
            raise Undefined(f"its gradients are {fault}, so it would pass for robust without being so")


def doubts_after(experiment: Enhancement, result: EnhancementResult, *, by_attack: bool) -> list[str]:
    """Audit the last model, and return reasons to think that its quality is lower than was measured."""
    test, doubts = _test_of(experiment, result.subject), doubts_about(result.subject)
    if not by_attack:
        probe = test.probe()
        return [*doubts, f"{ODD_SCALE} for failures."] if probe and probe.has_odd_scale() else doubts
    measured = test.measure(with_curve=False)
    audited, reported = min(measured.curve.values()), result.history[-1]["adaptive_quality"] or 0
    # Two runs of the same attacks may differ by an image or two.
    if reported - audited > TOLERANCE + 2 / len(measured.by_attack["pgd"].rows):
        doubts.append(
            f"An audit, which also attacks without gradients, leaves a robust accuracy of {audited:.1%} where the "
            f"adaptive quality is {reported:.1%}."
        )
    return [*doubts, *measured.doubts]
