"""A gate is a limit on one figure of an audit. It passes only if the figure is within it, and can be trusted."""

from dataclasses import dataclass

from dlqa_core.base.errors import InputError
from sweeps.single_model.results import Audit, ImageAudit


@dataclass(frozen=True)
class GateOutcome:
    """An outcome says whether a gate passed, and why in a sentence."""

    passed: bool
    sentence: str


def check_discriminated_limit(limit: float | None) -> None:
    if limit is not None and not 0 <= limit <= 100:
        raise InputError(f"--max-discriminated-percent must be from 0 to 100, not {limit}.")


def discrimination_gate(result: Audit, limit: float) -> GateOutcome:
    figure = f"{result.discriminated_percent:.4g}% of the real rows"
    if 100 * result.discriminated_rows > limit * result.rows:
        return GateOutcome(False, f"Failed: {figure} is over the limit of {limit:g}%.")
    if result.doubts:
        return GateOutcome(False, f"Failed: {figure} is within the limit of {limit:g}%, but dlqa cannot vouch for it.")
    return GateOutcome(True, f"Passed: {figure} is within the limit of {limit:g}%.")


def check_robustness_limit(limit: float | None) -> None:
    if limit is not None and not 0 <= limit <= 1:
        raise InputError(f"--min-robust-accuracy must be from 0 to 1, not {limit}.")


def robustness_gate(result: ImageAudit, limit: float) -> GateOutcome:
    figure = f"a robust accuracy of {result.robust_accuracy:.4g}"
    if result.robust_accuracy < limit:
        return GateOutcome(False, f"Failed: {figure} is under the limit of {limit:g}.")
    if result.doubts:
        return GateOutcome(False, f"Failed: {figure} reaches the limit of {limit:g}, but dlqa cannot vouch for it.")
    return GateOutcome(True, f"Passed: {figure} reaches the limit of {limit:g}.")
