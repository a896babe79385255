"""Turn the findings of an audit of images into sentences and files."""

from pathlib import Path

import numpy as np

from dlqa_core.auditing.image_robustness import on_small_epsilon
from sweeps.reporting.saving import as_npz, write_files
from sweeps.single_model.results import ImageAudit

_TILES_PER_ATTACK = 6
_ATTACKS = "Each attack on its own. By default, margin_pgd and square attack only what withstood those above them."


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
    from analysis.report.build import PAGE, render
    from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
    from analysis.report.pictures import Tile, gallery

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
    sections = [
        Section("found", "Robustness", "", Answer(findings(result), blocks)),
        Section("notes", "Notes", "", Answer(other_notes(result))),
        Section("examples", "Examples", how, Answer(blocks=[examples])),
    ]
    write_files(out, {"failures.npz": as_npz(failures), PAGE: render("Audit", sections, exports=False)[PAGE]})
