"""`enhance` retrains one model on its own failures, until it is fair or robust enough."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.report.sections.enhancement import METHOD, QUALITIES, describe_changes
from dlqa_core.auditing.image_enhancing import doubts_after, epsilon_of, require_gradients, with_backed_validation
from dlqa_core.auditing.image_robustness import on_small_epsilon
from dlqa_core.auditing.images import ImageSubject
from dlqa_core.auditing.preparing import ModelUse
from dlqa_core.auditing.retraining import table_subject
from dlqa_core.auditing.roles import TableRoles
from dlqa_core.base.errors import InputError, Undefined, unknown
from dlqa_core.base.identity import digest
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.table_files import Format
from dlqa_core.experiments import translation
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.enhancement import Enhancement
from dlqa_core.experiments.enhancing.loop import STOPS, EnhancementBudget, EnhancementResult, Stop
from dlqa_core.experiments.enhancing.quality import Values
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.harness.subject import Subject
from sweeps.reporting.saving import require_free, write_files
from sweeps.single_model.auditing import prepared_with_model
from sweeps.single_model.image_subjects import ImageFiles, with_images
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.sources import holds_images, read_with_roles, table_options
from sweeps.single_model.user_model import detector_from
from sweeps.studyfile.entries import method_from_text

WEIGHTS = "weights.safetensors"
_QUALITIES = ("static_quality", "adaptive_quality")


@dataclasses.dataclass(frozen=True)
class EnhancedModel:
    """An enhanced model's record says what `enhance` did.

    `rounds` has one row per round, and round 0 is the model as it was.
    """

    stop: Stop
    # The last round's qualities and accuracy.
    final: Values
    rounds: pd.DataFrame
    findings: list[str]
    notes: list[str]
    # Reasons why dlqa cannot vouch for the qualities. With any, the requirement is not met.
    doubts: list[str] = dataclasses.field(default_factory=list)

    @property
    def is_met(self) -> bool:
        return self.stop == "met" and not self.doubts


def enhance(
    data: str,
    *,
    roles: ColumnRoles,
    form: Format,
    image_format: dict[str, Any],
    model: dict[str, Any],
    root: Path | None,
    generator: str | None,
    selector: str | None,
    detector: str | None,
    rounds: int | None,
    seconds: float | None,
    seed: int,
    out: Path,
    on_round: Callable[[Values], None] | None = None,
    **parameters: Any,
) -> EnhancedModel:
    """Retrain the model, and write its weights and a report to `out`. `parameters` are those of `Enhancement`."""
    if parameters.get("judged_by") not in (None, *_QUALITIES):
        raise unknown("quality", parameters["judged_by"], _QUALITIES)
    if rounds is not None and seconds is not None:
        raise InputError("Give either --rounds or --seconds.")
    budget = (
        Enhancement.budget if rounds is None and seconds is None else EnhancementBudget(rounds=rounds, seconds=seconds)
    )
    parameters["detector"] = None if detector is None else detector_from(detector)
    experiment = Enhancement(budget=budget, **{name: each for name, each in parameters.items() if each is not None})
    require_free(out := out.expanduser())
    if (
        isinstance(model["model"], str | Path)
        and Path(model["model"]).expanduser().resolve() == (out / WEIGHTS).resolve()
    ):
        raise InputError(f"{out / WEIGHTS} would be overwritten. Choose another --out.")
    is_images = holds_images(
        data, for_tables=table_options(roles, form), for_images=image_format | {"epsilon": experiment.epsilon}
    )
    choices = experiment.method_choices["images" if is_images else "tables"]
    default = "deepfait" if is_images and roles.sensitive else choices.default_generators[0]
    chosen_generator: Any = method_from_text(choices.generators, generator or default).method
    chosen_selector: Any = method_from_text(choices.metrics, selector or choices.default_metrics[0]).method
    if hasattr(chosen_selector, "equal_sizes"):  # there is no other band to compare with
        chosen_selector = dataclasses.replace(chosen_selector, equal_sizes=False)
        if experiment.detector and "detector" not in chosen_selector.changed_parameters():
            chosen_selector = dataclasses.replace(chosen_selector, detector=experiment.detector)
    by_attack = isinstance(chosen_generator, Attack)
    if by_attack:
        experiment = with_backed_validation(experiment)
        if generator is None:
            chosen_generator = dataclasses.replace(chosen_generator, then_margin=True)
    doubts: list[str] = []
    if is_images:
        subject, notes, doubts = _images(data, roles, image_format, root, model, seed)
    else:
        subject, notes = _table(data, form, roles, model, seed)
    if selector is None and chosen_selector.needs - subject.offers:
        chosen_selector = Method.among(choices.metrics, "deepgini")()
        notes.append("FOL needs gradients through --preprocess, so the tests were selected by DeepGini.")
    procedure = Procedure(experiment, chosen_generator, chosen_selector)
    result = _enhanced(procedure, subject, digest("enhance", seed), on_round)
    if is_images:
        with _refusing_the_untestable():
            doubts += doubts_after(experiment, result, by_attack=by_attack)
    if model["model"] is not None:
        notes.append("Accuracy is on the data's test part, and is too high if the model has been trained on that.")
    history = (
        pd.DataFrame(result.history, dtype=float).astype({"tests": int, "pool": int}).rename_axis("round").reset_index()
    )
    findings = _findings(result, history, experiment, doubts)
    if experiment.detector and result.sizes:
        findings.append(_on_familiarity(result, experiment.detector.name))
    elif experiment.detector:
        cause = result.causes["static_familiar"].removeprefix("skipped: ")
        notes.append(f"Familiar failures could not be told from others: {cause}.")
    notes += [f"Warning: {row.note}." for row in translation.rows(subject, chosen_generator, 0) if row.note]
    on_epsilon = on_small_epsilon(epsilon_of(experiment, subject), subject.data.bounds) if by_attack else []
    findings += on_epsilon
    write_files(out, {WEIGHTS: result.subject.weights_file(), **_report(history, findings, notes)})
    final = {name: result.history[-1][name] for name in QUALITIES}
    return EnhancedModel(result.stop, final, history, findings, [*doubts, *on_epsilon, *notes], doubts)


def _images(
    data: str, roles: ColumnRoles, image_format: dict[str, Any], root: Path | None, model: dict[str, Any], seed: int
) -> ImageSubject:
    """Return the subject to retrain on images, with notes and doubts on how it was read."""
    if len(roles.sensitive) > 1:
        raise InputError("Images have one sensitive attribute.")
    source = ImageFiles(
        data=data,
        image_format=ImageFormat(**image_format),
        root=root,
        label=roles.label,
        sensitive=next(iter(roles.sensitive), None),
    )
    return with_images(source, **model, seed=seed, only_to_test=False)


def _table(data: str, form: Format, roles: ColumnRoles, model: dict[str, Any], seed: int) -> tuple[Subject, list[str]]:
    """Return the subject to retrain on a table, and notes on it."""
    if roles.label is None:
        raise InputError("Retraining on a table needs --label.")
    table, columns = read_with_roles(data, form, roles)
    prepared = prepared_with_model(table, TableRoles(**columns), ModelUse(**model), seed)
    if prepared.doubts:
        raise InputError(f"The model cannot be enhanced. {prepared.doubts[0]}")
    subject = table_subject(prepared)
    return subject, [prepared.model.description, *prepared.notes, *subject.data.remarks]


def _enhanced(
    procedure: Procedure, subject: Subject, seed: str, on_round: Callable[[Values], None] | None
) -> EnhancementResult:
    """Retrain the subject, or raise an `InputError` if it cannot be tested properly."""
    experiment: Any = procedure.experiment
    procedure.check(subject.data)
    with _refusing_the_untestable():
        procedure.require_offers(subject)
        if subject.health().status == "diverged":
            raise Undefined("its outputs are not finite")
        if subject.data.modality == "images":
            require_gradients(experiment, subject)
        return experiment.enhance(subject, procedure.generator, procedure.metric, seed, on_round)


@contextlib.contextmanager
def _refusing_the_untestable() -> Iterator[None]:
    with blaming_model():
        try:
            yield
        except Undefined as cause:
            raise InputError(f"The model cannot be enhanced: {str(cause).removeprefix('skipped: ')}.") from cause


def _findings(
    result: EnhancementResult, history: pd.DataFrame, experiment: Enhancement, doubts: list[str]
) -> list[str]:
    """Return the sentences that say whether the requirement was met, and what retraining changed."""
    verdict = "Met" if result.stop == "met" else "Not met"
    if doubts and result.stop == "met":
        verdict = "Not met, as it is in doubt"
    findings = [f"{verdict}: {QUALITIES[experiment.judged_by]} of {experiment.requirement:g}."]
    if result.stop != "met":
        left = f" (it left {accuracy:.1%})" if (accuracy := result.rolled_back.get("clean_accuracy")) else ""
        findings[0] += f" It stopped because {STOPS[result.stop]}{left}."
    if result.history[0]["static_quality"] is None:
        findings.append("No failure of the original model was found, so adaptive quality decided.")
    if result.subject.health().status == "one_class":
        findings.append("The model predicts one class for every input, which is neither fair nor robust.")
    if len(history) > 1:
        findings.append(f"Retraining takes {describe_changes(history.iloc[0].dropna(), history.iloc[-1].dropna())}")
    return [*(f"dlqa cannot vouch for these figures. {doubt}" for doubt in doubts), *findings]


def _on_familiarity(result: EnhancementResult, detector: str) -> str:
    """Say how many of the familiar and of the unfamiliar old failures are mended."""
    told = []
    for kind, size in result.sizes.items():
        share = result.history[-1][f"static_{kind}"]
        told.append(f"undefined on 0 {kind} failures" if share is None else f"{share:.1%} on {size:,} {kind} failures")
    bands = "Those score up to the 85th percentile of its references, and above the 99th."
    return f"By {detector}, static quality is {' and '.join(told)}. {bands}"


def _report(history: pd.DataFrame, findings: list[str], notes: list[str]) -> dict[str, bytes]:
    from analysis.report import figures
    from analysis.report.build import PAGE, render
    from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
    from analysis.report.style import style

    points = history.rename(columns=QUALITIES).melt("round", list(QUALITIES.values()), "series", "mean")
    with style():
        drawing = figures.curves(points.assign(panel="", x=points["round"], margin=float("nan")), "round", "")
    blocks: list[Block] = [
        FigureBlock("rounds", "Round 0 is the model as it was.", drawing),
        TableBlock("rounds", "Each round.", history),
    ]
    sections = [
        Section("rounds", "Retraining", METHOD, Answer(findings, blocks)),
        Section("notes", "Notes", "", Answer(notes)),
    ]
    return {PAGE: render("Enhancement", sections)}
