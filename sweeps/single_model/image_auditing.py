"""`audit_images` tests the robustness of one model, with no sweep."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlqa_core.auditing.familiarity import fit_detector
from dlqa_core.auditing.image_robustness import MeasuredRobustness, RobustnessTest, default_attacks, on_small_epsilon
from dlqa_core.auditing.images import doubts_about
from dlqa_core.base.devices import using_float32
from dlqa_core.base.errors import InputError, Undefined
from dlqa_core.base.identity import digest
from dlqa_core.base.intervals import wilson_interval
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.images import Images
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.runner import AttackResult, AttackRunner
from dlqa_core.harness.subject import Subject
from sweeps.reporting.saving import require_free
from sweeps.single_model.gates import ROBUSTNESS, robustness_outcome
from sweeps.single_model.image_audit_output import NO_GRADIENTS, ON_A_SAMPLE, write_image_audit
from sweeps.single_model.image_subjects import ImageFiles, with_images
from sweeps.single_model.provenance import provenance_of
from sweeps.single_model.results import ImageAudit
from sweeps.single_model.user_model import detector_from, device_from
from sweeps.studyfile.entries import method_from_text


@using_float32()
def audit_images(
    data: str | Path,
    *,
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    classes: Sequence[str] | None = None,
    epsilon: float | None = None,
    attacks: str | Sequence[str] = (),
    inputs: int = 1000,
    min_robust_accuracy: float | None = None,
    detector: str = "mahalanobis",
    label: str | None = None,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    root: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    device: str | None = None,
) -> ImageAudit:
    """Attack one model on a folder of images, an `.npz` file or a known set. With `out`, write the report there.

    `model` and `preprocess` are objects, or are named as on the command line. With no model, one is trained.
    """
    arguments = dict(locals())
    ROBUSTNESS.check(min_robust_accuracy)
    AttackRunner(epsilon=epsilon or 0, inputs=inputs)
    named = (method_from_text([Attack], text) for text in ([attacks] if isinstance(attacks, str) else attacks))
    chosen = {each.alias: each.method for each in named}
    chosen_detector = detector_from(detector)
    if out is not None:
        require_free(Path(out).expanduser())
    image_format = ImageFormat(size=size, channels=channels, bounds=bounds)
    source = ImageFiles(data=data, image_format=image_format, root=Path(root) if root else None, label=label)
    subject, notes, doubts = with_images(
        source, model, preprocess, outputs, classes, seed, device=device_from(device), only_to_test=True
    )
    epsilon = subject.data.epsilon if epsilon is None else epsilon
    with blaming_model():
        try:
            for attack in (chosen or default_attacks(subject)).values():
                subject.require(attack)
                AttackRunner(epsilon=epsilon, inputs=inputs, failures_per_input=1).check(attack, subject.data.test)
            fitted_detector, on_familiarity = fit_detector(subject, chosen_detector)
            measured = RobustnessTest(subject, epsilon, inputs, digest("audit", seed)).measure(chosen)
            notes += on_familiarity + _notes_on_attacks(subject, chosen, measured, epsilon)
            doubts += [*doubts_about(subject), *measured.doubts]
            if measured.estimate is not None:
                lower = f"{ON_A_SAMPLE} a robust accuracy of about {measured.estimate:.0%}. Leave out --attack."
                # A gate must not pass by the choice of a weak attack.
                decides = measured.estimate < (min_robust_accuracy or 0) <= measured.curve[epsilon]
                (doubts if decides else notes).append(lower)
            result = _findings(subject, measured, epsilon, notes, doubts)
            if fitted_detector:
                scores = fitted_detector.scores(_in_unit_range(subject, result.failures["images"]))
                is_familiar = fitted_detector.is_familiar(scores).cpu().numpy()
                result.failures["is_familiar"] = is_familiar
                result.attacks.insert(
                    3,
                    "familiar_failures",
                    [is_familiar[result.failures["attacks"] == name].sum() for name in measured.by_attack],
                )
        except Undefined as cause:
            raise InputError(f"The model cannot be attacked: {str(cause).removeprefix('skipped: ')}.") from cause
    gates = [] if min_robust_accuracy is None else [robustness_outcome(result, min_robust_accuracy)]
    result = dataclasses.replace(result, gates=gates, provenance=provenance_of(audit_images, arguments))
    if out is not None:
        write_image_audit(result, Path(out).expanduser())
    return result


def _in_unit_range(subject: Subject[Images], images: NDArray[Any]) -> torch.Tensor:
    low, high = subject.data.bounds
    return subject.model.as_inputs((images - low) / (high - low))


def _notes_on_attacks(
    subject: Subject[Images], named: dict[str, Attack], measured: MeasuredRobustness, epsilon: float
) -> list[str]:
    notes = [*on_small_epsilon(epsilon, subject.data.bounds), *measured.notes]
    if "backpropagation" not in subject.offers:
        notes.append(NO_GRADIENTS)
    notes += [f"{name}: {note}." for name, each in measured.by_attack.items() for note in each.notes]
    if measured.curve[epsilon] and epsilon and all(each.name != "autoattack" for each in named.values()):
        stronger = " --attack autoattack is stronger, and far slower." if "backpropagation" in subject.offers else ""
        notes.append(f"Robust accuracy is an upper bound: other attacks may find more.{stronger}")
    return notes


def _findings(
    subject: Subject[Images], measured: MeasuredRobustness, epsilon: float, notes: list[str], doubts: list[str]
) -> ImageAudit:
    """Gather what the attacks found. The doubts are among the notes too, for programs that read only those."""
    first, robust_accuracy = next(iter(measured.by_attack.values())), measured.curve[epsilon]
    by_attack = [
        (name, float(each.withstood.double().mean()), len(each.source), each.queries)
        for name, each in measured.by_attack.items()
    ]
    return ImageAudit(
        inputs=len(first.rows),
        epsilon=epsilon,
        bounds=subject.data.bounds,
        accuracy=measured.curve[0],
        robust_accuracy=robust_accuracy,
        robust_interval=wilson_interval(robust_accuracy, len(first.rows)),
        notes=[*doubts, *notes],
        attacks=pd.DataFrame(by_attack, columns=["attack", "robust_accuracy", "failures", "queries"]),
        curve=pd.DataFrame(measured.curve.items(), columns=["epsilon", "robust_accuracy"]),
        failures=_as_arrays(subject, measured.by_attack),
        doubts=doubts,
        not_tested=[
            "The robust accuracy holds for changes of up to epsilon in each pixel. Other kinds of change, such as "
            "blur, rotation or another camera, were not tried.",
            "A stronger attack may find more, so the robust accuracy is an upper bound.",
            "Fairness between groups was not tested.",
        ],
    )


def _as_arrays(subject: Subject[Images], by_attack: dict[str, AttackResult]) -> dict[str, NDArray[Any]]:
    """Return the failures of all attacks as named arrays, with the pixels as the model takes them."""
    data, (low, high), found = subject.data, subject.data.bounds, list(by_attack.values())

    def joined(parts: list[torch.Tensor]) -> NDArray[Any]:
        return torch.cat(parts).cpu().numpy()

    return {
        "images": joined([each.inputs * (high - low) + low for each in found]),
        "seeds": joined([each.seeds(subject, data.test) * (high - low) + low for each in found]),
        "labels": joined([each.labels for each in found]),
        "predictions": joined([each.predicted for each in found]),
        "sources": np.concatenate([data.test_names[each.rows[each.source.cpu().numpy()]] for each in found]),
        "attacks": np.repeat(list(by_attack), [len(each.source) for each in found]),
        "class_names": np.array(data.label.words),
    }
