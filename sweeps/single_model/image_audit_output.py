"""Turn the findings of an audit of images into sentences and files."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dlqa_core.auditing.image_robustness import on_small_epsilon
from dlqa_core.auditing.images import NARROW_RANGE
from sweeps.reporting.saving import as_npz, write_files
from sweeps.single_model.results import ImageAudit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ON_A_SAMPLE = "On a sample, the default attacks would leave"
NO_GRADIENTS = "The model gives no gradients, so it was attacked through its outputs alone."
_TILES_PER_ATTACK = 3
# As wide as the page shows a figure, so that its text keeps its size.
_FIGURE_INCHES = 4.75
_METHOD = (
    "An attack looks for a small change to an image that makes the model wrong, and such an image is a failure. "
    "Epsilon is the largest change of a pixel, as a share of its range. The robust accuracy is the share of images "
    "that the model gets right and in which no attack found a failure."
)
_HOW_THEY_WORK = {
    "fgsm": "Takes one step in the direction in which the model's error grows fastest, which is its gradient.",
    "pgd": "Takes many smaller steps along the gradient.",
    "margin_pgd": "Does the same towards each of the likeliest wrong classes, whatever the scale of the outputs.",
    "square": "Tries random patches, and keeps those that lower the model's confidence. It needs no gradient.",
    "finite_differences": "Estimates the gradient by changing one pixel at a time, and follows it.",
    "autoattack": "Runs four strong attacks in turn.",
}
_BACKING = ("margin_pgd", "square", "finite_differences")


def findings(result: ImageAudit) -> list[str]:
    (low, high), change = result.robust_interval, result.epsilon * (result.bounds[1] - result.bounds[0])
    return [
        *(f"dlqa cannot vouch for these figures. {doubt}" for doubt in result.doubts),
        f"The model gets {result.accuracy:.1%} of {result.inputs:,} images right, and at most "
        f"{result.robust_accuracy:.1%} under attack (95% interval: {low:.1%} to {high:.1%}).",
        f"Epsilon is {result.epsilon:g} of a pixel's range: no pixel changed by more than {change:.3g} in the model's "
        f"units, or {255 * result.epsilon:.3g} of 255.",
        *_warnings(result),
    ]


def _warnings(result: ImageAudit) -> list[str]:
    """Return the notes that are no doubts, but change what the figures mean."""
    leading = (ON_A_SAMPLE, NARROW_RANGE, *on_small_epsilon(result.epsilon, result.bounds))
    return [note for note in result.notes if note.startswith(leading) and note not in result.doubts]


def other_notes(result: ImageAudit) -> list[str]:
    """Return the notes that the findings do not give already."""
    given = [*result.doubts, *_warnings(result)]
    return [note for note in result.notes if note not in given]


def write_image_audit(result: ImageAudit, out: Path) -> None:
    from analysis.report.content import Answer, Block, FactsBlock, FigureBlock, Section, TableBlock
    from analysis.report.style import style
    from sweeps.single_model.filed_report import filed_page

    failures, (low, high) = result.failures, result.bounds
    used = {name: _HOW_THEY_WORK[name] for name in result.attacks["attack"] if name in _HOW_THEY_WORK}
    with style():
        on_curve = (
            "The ring marks the audit's own epsilon. At the others only one quick attack was run, so the true curve "
            "may be lower."
        )
        blocks: list[Block] = [
            *([FactsBlock(used)] if used else []),
            TableBlock("attacks", _on_attacks(result), result.attacks),
            FigureBlock("curve", on_curve, _curve(result)),
        ]
        examples: Block = "No failure was found."
        if len(failures["attacks"]):
            on_pairs = (
                "In each pair, the original is on the left and the failure on the right. Below them, an arrow leads "
                "from the true class to the model's answer for the failure."
            )
            examples = FigureBlock("gallery", on_pairs, _gallery(result))
    evidence = [
        Section("attacks", "Attacks", _METHOD, Answer(blocks=blocks)),
        Section("examples", "Examples", "failures.npz holds every failure, exactly.", Answer(blocks=[examples])),
    ]
    channels, height, width = failures["images"].shape[1:]
    page = filed_page(
        result,
        kind="Robustness",
        summary=(
            f"The model gets {result.accuracy:.0%} of the images right, and at most {result.robust_accuracy:.0%} "
            f"when an attacker may change each pixel by {100 * result.epsilon:.3g}% of its range."
        ),
        findings=findings(result),
        facts={
            "Images": f"{result.inputs:,}, {'grey' if channels == 1 else 'in colour'}, {height} by {width} pixels",
            "Classes": f"{len(failures['class_names']):,}",
            "Pixel values": f"From {low:g} to {high:g}",
            "Largest change": f"{result.epsilon:g} of that range (epsilon)",
        },
        evidence=evidence,
        next_steps=_next_steps(result),
        notes=other_notes(result),
    )
    write_files(out, {"failures.npz": as_npz(failures), **page})


def _on_attacks(result: ImageAudit) -> str:
    """Explain the table of attacks."""
    sentences = ["Each row gives the robust accuracy that an attack left."]
    if backing := [name for name in result.attacks["attack"][1:] if name in _BACKING]:
        sentences.append(
            f"Unless it was named with --attack, {' or '.join(backing)} tried only images that had withstood the "
            "attacks above it, and its figure includes theirs."
        )
    if "familiar_failures" in result.attacks:
        sentences.append("A familiar failure looks no stranger to the model than real images do.")
    return " ".join([*sentences, "A query is one image sent through the model."])


def _curve(result: ImageAudit) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((_FIGURE_INCHES, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(result.curve["epsilon"], result.curve["robust_accuracy"], marker="o", markersize=4, clip_on=False)
    axes.plot(result.epsilon, result.robust_accuracy, "ko", markersize=10, fillstyle="none", clip_on=False)
    axes.set(ylim=(0, 1), xlabel="epsilon: the largest change of a pixel", ylabel="robust accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _gallery(result: ImageAudit) -> "Figure":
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
    # A gallery has room for twice as many tiles in a row.
    figure = gallery(tiles, paper_columns=2)
    figure.axes[0].set_xlim(0, figure.axes[0].get_xlim()[1] / 2)
    figure.set_figwidth(_FIGURE_INCHES)
    return figure


def _next_steps(result: ImageAudit) -> list[str]:
    steps = ["Settle the doubts in the findings first, and run the audit again."] if result.doubts else []
    if NO_GRADIENTS in result.notes:
        steps.append("If the model was made from a PyTorch module, audit that too. Its gradients allow more attacks.")
    elif result.robust_accuracy and "autoattack" not in list(result.attacks["attack"]):
        steps.append("Before relying on the figure, confirm it with a slower attack, such as --attack autoattack.")
    if result.robust_accuracy < result.accuracy:
        steps.append("Train the model further on its failures. dlqa enhance does that for a PyTorch module.")
    return [*steps, "Run the audit again whenever the model or its data changes."]
