"""The report's kinds of figure. Colours are safe for colour-blind readers, and never the only cue."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

MOST_PANELS = 24
MOST_HEAT_MAP_ROWS = 60
_MOST_POINTS = 1500
_WIDTH_INCHES = 9.5
_LONGEST_LABEL = 40

# Okabe and Ito's palette.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "os^Dv<>P"
_LINES = ("-", "--", ":")
_HATCHES = ("", "//", "..")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1,  # finding the best height for each title is slow
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dlqa",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE | {"backend": "agg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def rendered(drawing: Drawing) -> tuple[bytes, bytes]:
    """As SVG and as PDF."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    # Laid out once, here. Left to `savefig`, each format would lay it out again and draw it twice.
    FigureCanvasAgg(drawing)
    ConstrainedLayoutEngine().execute(drawing)
    drawing.set_layout_engine(None)
    drawing.savefig(svg, format="svg", metadata={"Date": None})
    drawing.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def heat_map(values: pd.DataFrame, label: str, *, diverging: bool = False, shares: bool = False) -> Drawing:
    """Of ranks, by default. Each cell has its number. Two levels of columns are grouped. A gap is grey."""
    values = values.head(MOST_HEAT_MAP_ROWS)
    rows, columns = values.shape
    drawing = Drawing((min(_WIDTH_INCHES * 1.5, max(5, 2.4 + 0.58 * columns)), 1.3 + 0.3 * rows), layout="constrained")
    axes, numbers = drawing.subplots(), values.to_numpy(float, na_value=np.nan)
    colours = matplotlib.colormaps["PuOr" if diverging else "cividis_r"].with_extremes(bad="#eeeeee")
    limits: dict[str, Any] = (
        {"vmin": -1, "vmax": 1} if diverging else {"vmin": 1, "vmax": np.nanmax([2, *numbers.flat])}
    )
    limits = {"vmin": 0, "vmax": 1} if shares else limits
    mesh = axes.pcolormesh(numbers, cmap=colours, edgecolors="white", linewidth=1, **limits)
    for (row, column), number in np.ndenumerate(numbers):
        if not np.isnan(number):
            is_dark = np.dot(colours(mesh.norm(number))[:3], (0.3, 0.6, 0.1)) < 0.5
            text = f"{number:.2f}" if diverging or shares else f"{round(number, 1):g}"
            axes.text(
                column + 0.5,
                row + 0.5,
                text,
                ha="center",
                va="center",
                color="white" if is_dark else "black",
                in_layout=False,
            )
    axes.set_yticks(np.arange(rows) + 0.5, map(short, values.index))
    _name_ticks(axes, np.arange(columns) + 0.5, values.columns.get_level_values(-1), room=8)
    if values.columns.nlevels == 2:
        groups = pd.Series(range(columns)).groupby(values.columns.get_level_values(0), sort=False)
        above = axes.secondary_xaxis("top")
        above.set_xticks(
            groups.mean() + 0.5, map(short, groups.mean().index), rotation=0 if groups.size().min() > 1 else 30
        )
        above.tick_params(length=0)
        above.spines[:].set_visible(False)
        for first in groups.min().iloc[1:]:
            axes.axvline(first, color="white", linewidth=5)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    drawing.colorbar(mesh, label=label, aspect=max(8, 1.5 * rows), pad=0.02).outline.set_visible(False)
    return drawing


def strips(points: pd.DataFrame, label: str) -> Drawing:
    """From the columns `panel`, `x`, `series` and `value`: a dot per row, and a bar at each median."""
    places, series = list(points["x"].unique()), list(points["series"].unique())
    drawing, panels = _panels(points, extra_height=0.5)
    width, random = 0.8 / len(series), np.random.default_rng(0)
    for axes, own in panels:
        for number, name in enumerate(series):
            dots = own[own["series"] == name]
            centres = pd.Index(places).get_indexer(dots["x"]) + (number + 0.5) * width - 0.4
            medians = dots["value"].groupby(centres).median()
            axes.hlines(
                medians,
                medians.index - width / 2.3,
                medians.index + width / 2.3,
                color="black",
                linewidth=1.2,
                zorder=3,
            )
            _dots(axes, centres + random.uniform(-0.25, 0.25, len(dots)) * width, dots["value"].to_numpy(), number)
        _name_ticks(axes, range(len(places)), places, room=90 // len(places) // min(len(panels), 4) ** 2)
        axes.set_xlim(-0.5, len(places) - 0.5)
    drawing.supylabel(label, fontsize=9)
    _legend(drawing, series)
    return drawing


def scatters(points: pd.DataFrame, x_label: str, y_label: str) -> Drawing:
    """From the columns `panel`, `series`, `x` and `y`."""
    series = list(points["series"].unique())
    drawing, panels = _panels(points, extra_height=0)
    for axes, own in panels:
        for number, name in enumerate(series):
            dots = own[own["series"] == name]
            _dots(axes, dots["x"].to_numpy(), dots["y"].to_numpy(), number)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    drawing.supxlabel(x_label, fontsize=9)
    drawing.supylabel(y_label, fontsize=9)
    _legend(drawing, series)
    return drawing


def curves(points: pd.DataFrame, x_label: str, y_label: str, *, columns: int | None = None) -> Drawing:
    """From the columns `panel`, `series`, `x`, `mean` and `margin`: a line with a band per series."""
    series = list(points["series"].unique())
    drawing, panels = _panels(points, extra_height=0.3, columns=columns)
    for axes, own in panels:
        for number, name in enumerate(series):
            line, image_format = own[own["series"] == name].sort_values("x"), _look(number)
            x, mean, margin = (line[column].to_numpy(float, na_value=np.nan) for column in ("x", "mean", "margin"))
            style: dict[str, Any] = {
                "linestyle": _LINES[number % len(_LINES)],
                "markevery": max(1, len(x) // 8),
                "markersize": 4,
            }
            axes.plot(x, mean, linewidth=1.2, **image_format | style)
            axes.fill_between(
                x, *np.clip([mean - margin, mean + margin], 0, 1), color=image_format["color"], alpha=0.12, linewidth=0
            )
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=pd.api.types.is_integer_dtype(points["x"])))
    drawing.supxlabel(x_label, fontsize=9)
    drawing.supylabel(y_label, fontsize=9)
    _legend(drawing, series)
    return drawing


def traced(points: pd.DataFrame, line: pd.Series, x_label: str, y_label: str) -> Drawing:
    """From the columns `series`, `x` and `y`, with steps through `line`."""
    drawing = scatters(points.assign(panel=""), x_label, y_label)
    drawing.axes[0].step(line.index, line.to_numpy(float), where="post", color="black", linewidth=1, zorder=1)
    return drawing


def bars(values: pd.Series, label: str) -> Drawing:
    drawing = Drawing((_WIDTH_INCHES, 0.8 + 0.24 * len(values)), layout="constrained")
    axes = drawing.subplots()
    axes.barh(range(len(values)), values, color=_COLOURS[0])
    axes.set_yticks(range(len(values)), [short(name, 2 * _LONGEST_LABEL) for name in values.index])
    axes.set_xlabel(label)
    axes.invert_yaxis()
    return drawing


def histograms(points: pd.DataFrame, x_label: str, *, columns: int) -> Drawing:
    """From the columns `panel`, `series` and `value`. The furthest values are gathered in the outer bins."""
    series = list(points["series"].unique())
    drawing, panels = _panels(points, extra_height=-0.3, columns=columns)
    for axes, own in panels:
        edges = np.histogram_bin_edges([], 30, tuple(own["value"].quantile([0.005, 0.995])))
        for number, name in enumerate(series):
            values = own.loc[own["series"] == name, "value"].clip(edges[0], edges[-1])
            shares = np.histogram(values, edges)[0] / max(len(values), 1)
            axes.stairs(
                shares, edges, color=_look(number)["color"], linestyle=_LINES[number % len(_LINES)], linewidth=1.2
            )
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks([])
    drawing.supxlabel(x_label, fontsize=9)
    _legend(drawing, series)
    return drawing


def stacked_bars(shares: pd.DataFrame, label: str) -> Drawing:
    """A bar per row, divided among the columns."""
    drawing = Drawing((7, 1.1 + 0.32 * len(shares)), layout="constrained")
    axes, left = drawing.subplots(), np.zeros(len(shares))
    for number, (name, column) in enumerate(shares.fillna(0).items()):
        image_format = {"color": _COLOURS[number], "hatch": _HATCHES[number % len(_HATCHES)], "edgecolor": "white"}
        axes.barh(range(len(shares)), column, left=left, label=name, **image_format)  # type: ignore[arg-type]
        left += column.to_numpy()
    axes.set_yticks(range(len(shares)), map(short, shares.index))
    axes.set(xlim=(0, 1), xlabel=label)
    axes.invert_yaxis()
    drawing.legend(loc="outside upper center", ncols=shares.shape[1])
    return drawing


def _panels(
    points: pd.DataFrame, extra_height: float, columns: int | None = None
) -> tuple[Drawing, list[tuple[Axes, pd.DataFrame]]]:
    groups = list(points.groupby("panel", sort=False))[:MOST_PANELS]
    columns = columns or (len(groups) if len(groups) <= 5 else 5 if len(groups) % 5 == 0 else 4)
    rows = math.ceil(len(groups) / columns)
    height = 3.2 if len(groups) == 1 else 0.6 + rows * (1.8 + extra_height)
    drawing = Drawing((_WIDTH_INCHES, height), layout="constrained")
    panels = []
    for number, (name, own) in enumerate(groups, 1):
        axes = drawing.add_subplot(rows, columns, number, title=short(name))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        panels.append((axes, own))
    return drawing, panels


def _look(number: int) -> dict[str, Any]:
    colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
    return {"color": colour, "marker": marker, "linestyle": "none", "markeredgewidth": 0}


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, number: int) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    axes.plot(x[shown], y[shown], markersize=4.5 if len(x) < 100 else 2.5, alpha=0.75, **_look(number))


def _legend(drawing: Drawing, series: Sequence[object]) -> None:
    if any(series):
        handles = [Line2D([], [], **_look(number)) for number in range(len(series))]
        drawing.legend(
            handles,
            map(short, series),
            loc="outside upper center",
            ncols=min(len(series), 6, 110 // (6 + max(len(short(each)) for each in series))),
        )


def _name_ticks(axes: Axes, positions: Any, names: Any, *, room: int) -> None:
    """`room` is how many characters fit side by side."""
    names = [short(name) for name in names]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(positions, names, **(slant if max(map(len, names)) > room else {}))


def short(name: object, longest: int = _LONGEST_LABEL) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
