"""Draw the report's kinds of figure. Colours are safe for colour-blind readers, and never the only cue."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

MOST_PANELS = 24
MOST_HEAT_MAP_ROWS = 60
_MOST_POINTS = 1500
_WIDTH_INCHES = 9.5
_LONGEST_LABEL, _LABEL_LINE = 40, 32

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
    """Apply the report's Matplotlib settings, whatever the user's own are."""
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE | {"backend": "agg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def rendered(figure: Figure, *, with_pdf: bool = True) -> tuple[bytes, bytes]:
    """Return a figure as SVG and as PDF, which is empty unless it is wanted."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    # Laid out once, here. Left to `savefig`, each format would lay it out again and draw it twice.
    FigureCanvasAgg(figure)
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    if with_pdf:
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def heat_map(values: pd.DataFrame, label: str, *, diverging: bool = False, shares: bool = False) -> Figure:
    """Draw a heat map of ranks, of `diverging` values from -1 to 1, or of `shares` from 0 to 1.

    Each square shows its number, and a gap is grey. Two levels of columns are grouped.
    """
    values = values.head(MOST_HEAT_MAP_ROWS)
    rows, columns = values.shape
    figure = Figure((min(_WIDTH_INCHES * 1.5, max(5, 2.4 + 0.58 * columns)), 1.3 + 0.3 * rows), layout="constrained")
    axes, numbers = figure.subplots(), values.to_numpy(float, na_value=np.nan)
    colours = matplotlib.colormaps["PuOr" if diverging else "cividis_r"].with_extremes(bad="#eeeeee")
    limits: dict[str, Any]
    if shares:
        limits = {"vmin": 0, "vmax": 1}
    elif diverging:
        limits = {"vmin": -1, "vmax": 1}
    else:
        limits = {"vmin": 1, "vmax": np.nanmax([2, *numbers.flat])}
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
    figure.colorbar(mesh, label=label, aspect=max(8, 1.5 * rows), pad=0.02).outline.set_visible(False)
    return figure


def strips(points: pd.DataFrame, label: str) -> Figure:
    """Draw a dot per row and a bar at each median, from the columns `panel`, `x`, `series` and `value`."""
    places, series = list(points["x"].unique()), list(points["series"].unique())
    figure, panels = _panels(points, extra_height=0.5)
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
    figure.supylabel(label, fontsize=9)
    _legend(figure, series)
    return figure


def scatters(points: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    """Draw scatter plots from the columns `panel`, `series`, `x` and `y`."""
    series = list(points["series"].unique())
    figure, panels = _panels(points, extra_height=0)
    for axes, own in panels:
        for number, name in enumerate(series):
            dots = own[own["series"] == name]
            _dots(axes, dots["x"].to_numpy(), dots["y"].to_numpy(), number)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    _legend(figure, series)
    return figure


def curves(points: pd.DataFrame, x_label: str, y_label: str, *, columns: int | None = None) -> Figure:
    """Draw a line with a band per series, from the columns `panel`, `series`, `x`, `mean` and `margin`."""
    series = list(points["series"].unique())
    figure, panels = _panels(points, extra_height=0.3, columns=columns)
    for axes, own in panels:
        for number, name in enumerate(series):
            line, series_style = own[own["series"] == name].sort_values("x"), _series_style(number)
            x, mean, margin = (line[column].to_numpy(float, na_value=np.nan) for column in ("x", "mean", "margin"))
            line_style: dict[str, Any] = {
                "linestyle": _LINES[number % len(_LINES)],
                "markevery": max(1, len(x) // 8),
                "markersize": 4,
            }
            axes.plot(x, mean, linewidth=1.2, **series_style | line_style)
            axes.fill_between(
                x, *np.clip([mean - margin, mean + margin], 0, 1), color=series_style["color"], alpha=0.12, linewidth=0
            )
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=pd.api.types.is_integer_dtype(points["x"])))
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    _legend(figure, series)
    return figure


def scatter_with_steps(points: pd.DataFrame, line: pd.Series, x_label: str, y_label: str) -> Figure:
    """Draw a scatter plot from the columns `series`, `x` and `y`, with steps through `line`."""
    figure = scatters(points.assign(panel=""), x_label, y_label)
    figure.axes[0].step(line.index, line.to_numpy(float), where="post", color="black", linewidth=1, zorder=1)
    return figure


def bars(values: pd.Series, label: str) -> Figure:
    figure = Figure((_WIDTH_INCHES, 0.8 + 0.24 * len(values)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(values)), values, color=_COLOURS[0])
    axes.set_yticks(range(len(values)), [short(name, 2 * _LONGEST_LABEL) for name in values.index])
    axes.set_xlabel(label)
    axes.invert_yaxis()
    return figure


def intervals(points: pd.DataFrame, title: str, *, are_shares: bool) -> Figure:
    """Draw a dot for each `name` at its `value`, on a line from `low` to `high`, narrow enough for a phone.

    A dot that `is_faint` is hollow, and a gap parts the points of one `block` from the next.
    """
    heights = np.arange(len(points)) + 0.5 * pd.factorize(points["block"])[0]
    names = [textwrap.wrap(short(name, 2 * _LONGEST_LABEL), _LABEL_LINE) for name in points["name"]]
    figure = Figure((4.6, 0.7 + (0.1 + 0.125 * max(map(len, names))) * (heights[-1] + 1)), layout="constrained")
    axes, colour = figure.subplots(), _COLOURS[0]
    axes.hlines(heights, points["low"], points["high"], colour)
    faces = ["white" if each else colour for each in points["is_faint"]]
    axes.scatter(points["value"], heights, 28, faces, edgecolors=colour, zorder=3, clip_on=False)
    axes.set_yticks(heights, map("\n".join, names))
    axes.set_ylim(heights[-1] + 0.6, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#e6e9ec")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if are_shares:
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif not points["is_faint"].all():
        # A faint point's long line would squeeze all the others.
        ends = pd.concat([points["value"], *(points.loc[~points["is_faint"], end] for end in ("low", "high"))])
        margin = 0.1 * (ends.max() - ends.min())
        if margin > 0:
            axes.set_xlim(ends.min() - margin, ends.max() + margin)
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    return figure


def effects(points: pd.DataFrame, panel: str, name: str) -> Figure:
    """Draw each `effect` on a line from `low` to `high`, beside a line at 0. The other arguments name columns."""
    names, groups = list(dict.fromkeys(points[name])), list(points.groupby(panel, sort=False))[:MOST_PANELS]
    columns = min(4, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = Figure((2 + 1.9 * columns, rows * (0.7 + 0.24 * len(names))), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (title, own) in zip(grid, groups, strict=False):
        heights = own[name].map(names.index)
        axes.axvline(0, color="#505a64", linewidth=0.8)
        axes.hlines(heights, own["low"], own["high"], _COLOURS[0])
        axes.scatter(own["effect"], heights, 22, _COLOURS[0])
        axes.set_title(short(title))
    for axes in grid[len(groups) :]:
        axes.set_visible(False)
    grid[0].set_yticks(range(len(names)), map(short, names))
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def histograms(points: pd.DataFrame, x_label: str, *, columns: int) -> Figure:
    """Draw histograms from the columns `panel`, `series` and `value`. The outer bins gather the furthest values."""
    series = list(points["series"].unique())
    figure, panels = _panels(points, extra_height=-0.3, columns=columns)
    for axes, own in panels:
        edges = np.histogram_bin_edges([], 30, tuple(own["value"].quantile([0.005, 0.995])))
        for number, name in enumerate(series):
            values = own.loc[own["series"] == name, "value"].clip(edges[0], edges[-1])
            shares = np.histogram(values, edges)[0] / max(len(values), 1)
            axes.stairs(
                shares,
                edges,
                color=_series_style(number)["color"],
                linestyle=_LINES[number % len(_LINES)],
                linewidth=1.2,
            )
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks([])
    figure.supxlabel(x_label, fontsize=9)
    _legend(figure, series)
    return figure


def stacked_bars(shares: pd.DataFrame, label: str) -> Figure:
    """Draw a bar per row, divided among the columns."""
    figure = Figure((7, 1.1 + 0.32 * len(shares)), layout="constrained")
    axes, left = figure.subplots(), np.zeros(len(shares))
    for number, (name, column) in enumerate(shares.fillna(0).items()):
        bar_style = {"color": _COLOURS[number], "hatch": _HATCHES[number % len(_HATCHES)], "edgecolor": "white"}
        axes.barh(range(len(shares)), column, left=left, label=name, **bar_style)  # type: ignore[arg-type]
        left += column.to_numpy()
    axes.set_yticks(range(len(shares)), map(short, shares.index))
    axes.set(xlim=(0, 1), xlabel=label)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=shares.shape[1])
    return figure


def _panels(
    points: pd.DataFrame, extra_height: float, columns: int | None = None
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure with a grid of axes, and each axes with the points of its `panel`."""
    groups = list(points.groupby("panel", sort=False))[:MOST_PANELS]
    columns = columns or _column_count(len(groups))
    rows = math.ceil(len(groups) / columns)
    height = 3.2 if len(groups) == 1 else 0.6 + rows * (1.8 + extra_height)
    figure = Figure((_WIDTH_INCHES, height), layout="constrained")
    panels = []
    for number, (name, own) in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, number, title=short(name))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        panels.append((axes, own))
    return figure, panels


def _column_count(panels: int) -> int:
    if panels <= 5:
        return panels
    return 5 if panels % 5 == 0 else 4


def _series_style(number: int) -> dict[str, Any]:
    colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
    return {"color": colour, "marker": marker, "linestyle": "none", "markeredgewidth": 0}


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, number: int) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    axes.plot(x[shown], y[shown], markersize=4.5 if len(x) < 100 else 2.5, alpha=0.75, **_series_style(number))


def _legend(figure: Figure, series: Sequence[object]) -> None:
    if any(series):
        handles = [Line2D([], [], **_series_style(number)) for number in range(len(series))]
        figure.legend(
            handles,
            map(short, series),
            loc="outside upper center",
            ncols=min(len(series), 6, 110 // (6 + max(len(short(each)) for each in series))),
        )


def _name_ticks(axes: Axes, positions: Any, names: Any, *, room: int) -> None:
    """Name the ticks of the x axis, slanted if a name is longer than `room`, the characters that fit side by side."""
    names = [short(name) for name in names]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(positions, names, **(slant if max(map(len, names)) > room else {}))


def short(name: object, longest: int = _LONGEST_LABEL) -> str:
    """Return a name as printable text of at most `longest` characters."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
