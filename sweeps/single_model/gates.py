"""A gate is a limit on one figure of an audit. It passes only if the figure is within it, and can be trusted."""

from dataclasses import dataclass

from dlqa_core.base.errors import InputError
from dlqa_core.metrics.group_fairness import FEWEST_ROWS, ODDS_DIFFERENCE, PARITY_RATIO, worst_gap
from sweeps.single_model.results import Audit, GateOutcome, ImageAudit

# Rates of 0.4 and 0.5 must meet a limit of 0.8 on their ratio, however they round.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class AuditGate:
    """A gate is set by the argument `name`, whose limit runs from 0 to `most`."""

    name: str
    title: str
    most: float
    leaves_untested: str

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def check(self, limit: float | None) -> None:
        if limit is not None and not 0 <= limit <= self.most:
            raise InputError(f"{self.flag} must be from 0 to {self.most:g}, not {limit}.")

    def outcome(self, limit: float, value: float, figure: str, doubts: list[str], caveats: str = "") -> GateOutcome:
        """Compare the value, which `figure` puts in words, with the limit. `caveats` follow a pass."""
        is_floor, shown = self.name.startswith("min"), f"the limit of {limit:g}{'%' * (self.most == 100)}"
        excess, within = (limit - value, "reaches") if is_floor else (value - limit, "is within")
        if excess > _ROUNDING:
            sentence = f"Failed: {figure} is {'under' if is_floor else 'over'} {shown}."
        elif doubts:
            sentence = f"Failed: {figure} {within} {shown}, but dlqa cannot vouch for it."
        else:
            sentence = f"Passed: {figure} {within} {shown}.{caveats} This gate does not test {self.leaves_untested}."
        return GateOutcome(self.name, limit, value, excess <= _ROUNDING and not doubts, sentence)


DISCRIMINATION = AuditGate(
    "max_discriminated_percent",
    "Direct discrimination",
    100,
    "gaps between groups, which other columns can cause",
)
PARITY = AuditGate(
    "min_parity_ratio",
    "Selection rates",
    1,
    "error rates, or whether a row's prediction changes with its sensitive values",
)
ODDS = AuditGate(
    "max_odds_difference",
    "Error rates",
    1,
    "selection rates, the fairness of the labels, or whether a row's prediction changes with its sensitive values",
)
ROBUSTNESS = AuditGate("min_robust_accuracy", "Robust accuracy", 1, "larger changes, or other kinds such as blur")
GATES = {each.name: each for each in (DISCRIMINATION, PARITY, ODDS, ROBUSTNESS)}


def table_outcomes(result: Audit, limits: dict[AuditGate, float]) -> list[GateOutcome]:
    return [
        _discrimination(result, limit) if gate is DISCRIMINATION else _between_groups(result, gate, limit)
        for gate, limit in limits.items()
    ]


def robustness_outcome(result: ImageAudit, limit: float) -> GateOutcome:
    figure = f"a robust accuracy of {result.robust_accuracy:.4g}"
    low = result.robust_interval[0]
    caveats = f" Its 95% interval reaches {low:.3g}, so other images could fail." if low < limit else ""
    return ROBUSTNESS.outcome(limit, result.robust_accuracy, figure, result.doubts, caveats)


def _discrimination(result: Audit, limit: float) -> GateOutcome:
    figure, caveats = f"{result.discriminated_percent:.4g}% of the real rows", ""
    if result.tested_rows < result.rows:
        figure = f"{result.discriminated_percent:.4g}% of the {result.tested_rows:,} real rows that have a twin"
    if result.ignores_sensitive:
        caveats = " No model that ignores the sensitive columns, as this one does, can fail it."
    return DISCRIMINATION.outcome(limit, result.discriminated_percent, figure, result.doubts, caveats)


def _between_groups(result: Audit, gate: AuditGate, limit: float) -> GateOutcome:
    measure = PARITY_RATIO if gate is PARITY else ODDS_DIFFERENCE
    words, gaps = measure.replace("_", " "), result.group_gaps[result.group_gaps["measure"] == measure]
    # A column that could not be compared must not pass on the strength of another.
    undefined = gaps[gaps["counts"] & gaps["value"].isna() & gaps["by"].isin(result.sensitive)]
    gap = worst_gap(gaps, measure)
    if gap is None or len(undefined):
        cause = f" by {undefined['by'].iloc[0]} ({undefined['note'].iloc[0]})" if len(undefined) else ""
        return GateOutcome(gate.name, limit, None, False, f"Failed: the {words} cannot be measured{cause}.")
    caveats, end = "", gap["low"] if gate is PARITY else gap["high"]
    if (end < limit) if gate is PARITY else (end > limit):
        caveats += f" Its 95% interval reaches {end:.3g}, so other rows could fail."
    if gap["note"]:
        caveats += f" ({gap['note'][0].upper()}{gap['note'][1:]}.)"
    if any(each and "all were used" not in note for each, note in zip(gaps["too_small"], gaps["note"], strict=True)):
        caveats += f" Groups of under {FEWEST_ROWS} rows were left out."
    figure = f"the {words} of {gap['value']:.4g}, by {gap['by']},"
    return gate.outcome(limit, float(gap["value"]), figure, result.doubts, caveats)
