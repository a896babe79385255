"""Turn the findings of an audit of images into sentences and files."""

from pathlib import Path

import numpy as np

from dlqa_core.auditing.image_robustness import on_small_epsilon
from sweeps.reporting.saving import as_npz, write_files
from sweeps.single_model.results import ImageAudit

_TILES_PER_ATTACK = 6
_METHOD = (
    "An attack looks for a small change to an image that makes the model wrong. Epsilon is the largest change of a "
    "pixel, as a share of its range. The robust accuracy is the share of images that the model still gets right."
)
_ATTACKS = (
    "Each attack on its own. fgsm takes one step along the model's gradient, and pgd and margin_pgd take many; square "
    "tries random patches. By default, the last two attack only what withstood those above them."
)


def findings(result: ImageAudit) -> list[str]:
    (low, high), change = result.robust_interval, result.epsilon * (result.bounds[1] - result.bounds[0])
    return [
        *(f"dlqa cannot vouch for these figures. {doubt}" for doubt in result.doubts),
        f"The model gets {result.accuracy:.1%} of {result.inputs:,} images right, and at most "
        f"{result.robust_accuracy:.1%} under attack (95% interval: {low:.1%} to {high:.1%}).",
        f"Epsilon is {result.epsilon:g} of a pixel's range: no pixel changed by more than {change:.3g} in the model's "
        f"units, or {255 * result.epsilon:.3g} of 255.",
        *on_small_epsilon(result.epsilon, result.bounds),
    ]


def other_notes(result: ImageAudit) -> list[str]:
    """Return the notes that the findings do not give already."""
    given = [*result.doubts, *on_small_epsilon(result.epsilon, result.bounds)]
    return [note for note in result.notes if note not in given]


def write_image_audit(result: ImageAudit, out: Path) -> None:
    from analysis.report import figures
    from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
    from analysis.report.pictures import Tile, gallery
    from sweeps.single_model.filed_report import filed_page

    failures, (low, high) = result.failures, result.bounds
    tiles = {
        str(attack): [
            Tile(
                [(failures[name][row] - low) / (high - low) for name in ("seeds", "images")],
                " → ".join(failures["class_names"][failures[name][row]] for name in ("labels", "predictions")),
            )
            for row in np.flatnonzero(failures["attacks"] == attack)[:_TILES_PER_ATTACK]
        ]
        for attack in dict.fromkeys(failures["attacks"])
    }
    points = result.curve.assign(
        panel="", series="", x=result.curve["epsilon"], mean=result.curve["robust_accuracy"], margin=np.nan
    )
    with figures.style():
        caption = "At the other epsilons only one attack was run."
        blocks: list[Block] = [
            TableBlock("attacks", _ATTACKS, result.attacks),
            FigureBlock("curve", caption, figures.curves(points, "epsilon", "robust accuracy")),
        ]
        examples = (
            FigureBlock("gallery", "The true class, and the predicted one.", gallery(tiles))
            if tiles
            else "None was found."
        )
    how = "Each failure stands to the right of the image that it was made from. failures.npz has them all, exactly."
    evidence = [
        Section("attacks", "Attacks", _METHOD, Answer(blocks=blocks)),
        Section("examples", "Examples", how, Answer(blocks=[examples])),
    ]
    page = filed_page(
        result,
        kind="Robustness",
        summary=f"Under attack, its accuracy goes from {result.accuracy:.0%} to {result.robust_accuracy:.0%} at most.",
        findings=findings(result),
        facts={"Images": f"{result.inputs:,}", "Epsilon": f"{result.epsilon:g}", "Pixels": f"{low:g} to {high:g}"},
        evidence=evidence,
        next_steps=_next_steps(result),
        notes=other_notes(result),
    )
    write_files(out, {"failures.npz": as_npz(failures), **page})


def _next_steps(result: ImageAudit) -> list[str]:
    steps = ["Settle the doubts in the findings first, and run the audit again."] if result.doubts else []
    if result.robust_accuracy < result.accuracy:
        steps.append("Train the model further on its failures, as dlqa enhance does.")
    if result.robust_accuracy:
        steps.append("Before relying on the figure, confirm it with a slower attack, such as --attack autoattack.")
    return [*steps, "Run the audit again whenever the model or its data changes."]
