import contextlib
import dataclasses
import itertools
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.report.sections.enhancement import METHOD, QUALITIES, changes
from dlqa_core.auditing.images import hides_its_gradients
from dlqa_core.auditing.retraining import table_subject
from dlqa_core.base.errors import InputError, Undefined, unknown
from dlqa_core.base.identity import digest
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import blaming
from dlqa_core.data.raw_images import Look
from dlqa_core.data.table_files import Format
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.enhancement import Enhancement
from dlqa_core.experiments.enhancing.loop import STOPS, Enhanced, Rounds
from dlqa_core.experiments.enhancing.quality import Values
from dlqa_core.harness.subject import Subject
from sweeps.cli.one_model import holds_images, print_json, read_with_roles, table_options
from sweeps.cli.options import Roles
from sweeps.cli.output import print_table, say
from sweeps.reporting.saving import require_free, write_files
from sweeps.single_model.auditing import prepare_table
from sweeps.single_model.user_model import ImageFiles, with_images
from sweeps.studyfile.entries import method_from_text

WEIGHTS = "weights.safetensors"
_QUALITIES = ("static_quality", "adaptive_quality")


def enhance_command(
    data: str,
    *,
    roles: Roles,
    form: Format,
    look: dict[str, Any],
    model: dict[str, Any],
    root: Path | None,
    generator: str | None,
    selector: str | None,
    rounds: int | None,
    seconds: float | None,
    seed: int,
    out: Path,
    json_output: bool,
    **parameters: Any,
) -> int:
    if parameters["judged_by"] not in _QUALITIES:
        raise unknown("quality", parameters["judged_by"], _QUALITIES)
    if rounds is not None and seconds is not None:
        raise InputError("Give either --rounds or --seconds.")
    budget = Enhancement.budget if rounds is None and seconds is None else Rounds(rounds=rounds, seconds=seconds)
    experiment = Enhancement(budget=budget, **{name: each for name, each in parameters.items() if each is not None})
    require_free(out := out.expanduser())
    if model["model"] and Path(model["model"]).expanduser().resolve() == (out / WEIGHTS).resolve():
        raise InputError(f"{out / WEIGHTS} would be overwritten. Choose another --out.")
    is_images = holds_images(
        data, for_tables=table_options(roles, form), for_images=look | {"epsilon": experiment.epsilon}
    )
    menu = experiment.menus["images" if is_images else "tables"]
    default = "deepfait" if is_images and roles.sensitive else menu.default_generators[0]
    maker: Any = method_from_text(menu.generators, generator or default).method
    chooser: Any = method_from_text(menu.metrics, selector or menu.default_metrics[0]).method
    if hasattr(chooser, "equal_sizes"):  # there is no other band to compare with
        chooser = dataclasses.replace(chooser, equal_sizes=False)
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        subject, notes = (
            _images(data, roles, look, root, model, seed) if is_images else _table(data, form, roles, model, seed)
        )
        if selector is None and chooser.needs - subject.offers:
            chooser = Method.among(menu.metrics, "deepgini")()
            notes.append("FOL needs gradients through --preprocess, so the tests were selected by DeepGini.")
        result = _enhanced(Procedure(experiment, maker, chooser), subject, digest("enhance", seed))
    if model["model"]:
        notes.append("Accuracy is on the data's test part, and is too high if the model has been trained on that.")
    history = (
        pd.DataFrame(result.history, dtype=float).astype({"tests": int, "pool": int}).rename_axis("round").reset_index()
    )
    findings = _findings(result, history, experiment)
    write_files(out, {WEIGHTS: result.subject.weights_file(), **_report(history, findings, notes)})
    if json_output:
        final = {name: result.history[-1][name] for name in QUALITIES}
        print_json({"met": result.stop == "met", "stop": result.stop, **final, "rounds": history, "notes": notes})
    else:
        rows = [[row["round"], *_shares(row), f"{row['tests']:,}"] for row in history.to_dict("records")]
        print_table(["round", *QUALITIES.values(), "tests added"], rows, text_columns=[])
        say()
        for line in (*findings, *notes):
            say(line, bold=line in findings)
    say(f"Wrote {WEIGHTS} and report.html to {out}", stderr=True)
    return int(result.stop != "met")


def _images(
    data: str, roles: Roles, look: dict[str, Any], root: Path | None, model: dict[str, Any], seed: int
) -> tuple[Subject, list[str]]:
    if len(roles.sensitive) > 1:
        raise InputError("Images have one sensitive attribute.")
    source = ImageFiles(
        data=data, look=Look(**look), root=root, label=roles.label, sensitive=next(iter(roles.sensitive), None)
    )
    return with_images(source, **model, seed=seed, only_to_test=False)


def _table(data: str, form: Format, roles: Roles, model: dict[str, Any], seed: int) -> tuple[Subject, list[str]]:
    table, columns = read_with_roles(data, form, roles)
    audited, rows, _, notes = prepare_table(table, columns | {"seed": seed}, **model)
    return table_subject(audited, rows), [audited.description, *notes]


def _enhanced(procedure: Procedure, subject: Subject, seed: str) -> Enhanced:
    numbers = itertools.count()

    def show(values: Values) -> None:
        told = (f"{title} {share}" for title, share in zip(QUALITIES.values(), _shares(values), strict=True))
        say(f"Round {next(numbers)}: {', '.join(told)}", stderr=True)

    experiment: Any = procedure.experiment
    procedure.check(subject.table)
    with blaming("The model"):
        try:
            procedure.require_offers(subject)
            if subject.health().status == "diverged":
                raise Undefined("its outputs are not finite")
            if subject.table.modality == "images" and hides_its_gradients(subject):
                raise Undefined("its gradients are all zero, so it would pass for robust without being so")
            return experiment.enhance(subject, procedure.generator, procedure.metric, seed, show)
        except Undefined as cause:
            raise InputError(f"The model cannot be enhanced: {str(cause).removeprefix('skipped: ')}.") from cause


def _shares(values: Values) -> list[str]:
    return ["-" if pd.isna(values[name]) else f"{values[name]:.3f}" for name in QUALITIES]


def _findings(result: Enhanced, history: pd.DataFrame, experiment: Enhancement) -> list[str]:
    verdict = "Met" if result.stop == "met" else "Not met"
    findings = [f"{verdict}: {QUALITIES[experiment.judged_by]} of {experiment.requirement:g}."]
    if result.stop != "met":
        left = f" (it left {accuracy:.1%})" if (accuracy := result.rolled_back.get("clean_accuracy")) else ""
        findings[0] += f" It stopped because {STOPS[result.stop]}{left}."
    if result.history[0]["static_quality"] is None:
        findings.append("No failure of the original model was found, so adaptive quality decided.")
    if result.subject.health().status == "one_class":
        findings.append("The model predicts one class for every input, which is neither fair nor robust.")
    if len(history) > 1:
        findings.append(f"Retraining takes {changes(history.iloc[0].dropna(), history.iloc[-1].dropna())}")
    return findings


def _report(history: pd.DataFrame, findings: list[str], notes: list[str]) -> dict[str, bytes]:
    from analysis.report import figures
    from analysis.report.build import PAGE, render
    from analysis.report.content import Answer, Block, Figure, Section, Table

    points = history.rename(columns=QUALITIES).melt("round", list(QUALITIES.values()), "series", "mean")
    with figures.style():
        drawing = figures.curves(points.assign(panel="", x=points["round"], margin=float("nan")), "round", "")
    blocks: list[Block] = [
        Figure("rounds", "Round 0 is the model as it was.", drawing),
        Table("rounds", "Each round.", history),
    ]
    sections = [
        Section("rounds", "Retraining", METHOD, Answer(findings, blocks)),
        Section("notes", "Notes", "", Answer(notes)),
    ]
    return {PAGE: render("Enhancement", sections, exports=False)[PAGE]}
