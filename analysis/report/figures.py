"""Draw the report's kinds of figure."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from analysis.report.style import COLOURS, ReportFigure, series_style

MOST_PANELS = 12
MOST_HEAT_MAP_ROWS = 60
_MOST_POINTS = 1500
_LONGEST_LABEL, _LABEL_LINE = 40, 32
# How many characters fit across a figure, and how many numbered squares.
_CHARACTERS, _MOST_NUMBERED = 56, 13
_STEPS = [1, 2, 2.5, 5, 10]
_HATCHES = ("", "//", "..")


def heat_map(values: pd.DataFrame, label: str, *, diverging: bool = False, shares: bool = False) -> Figure:
    """Draw a heat map of ranks, of `diverging` values from -1 to 1, or of `shares` from 0 to 1.

    Each square shows its number where there is room, and a gap is grey. The longer side runs down the page.
    """
    if values.columns.nlevels == 2:
        values = values.set_axis([" / ".join(filter(None, map(str, each))) for each in values.columns], axis=1)
    values = (values.T if values.shape[1] > len(values) else values).iloc[:MOST_HEAT_MAP_ROWS, :MOST_HEAT_MAP_ROWS]
    rows, columns = values.shape
    figure = ReportFigure(1.1 + 0.15 * rows)
    axes, numbers = figure.subplots(), values.to_numpy(float, na_value=np.nan)
    colours = matplotlib.colormaps["PuOr" if diverging else "cividis_r"].with_extremes(bad="#eeeeee")
    limits: dict[str, Any]
    if shares:
        limits = {"vmin": 0, "vmax": 1}
    elif diverging:
        limits = {"vmin": -1, "vmax": 1}
    else:
        limits = {"vmin": 1, "vmax": np.nanmax([2, *numbers.flat])}
    mesh = axes.pcolormesh(numbers, cmap=colours, edgecolors="white", linewidth=0.5, **limits)
    for (row, column), number in np.ndenumerate(numbers):
        if columns <= _MOST_NUMBERED and not np.isnan(number):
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
                fontsize=7 if columns < 6 else 4.5,
            )
    axes.set_yticks(np.arange(rows) + 0.5, [short(name, _LABEL_LINE) for name in values.index], fontsize=6)
    _name_ticks(axes, np.arange(columns) + 0.5, values.columns, room=24 // columns)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(
        mesh, label=label, location="top", fraction=0.15 / figure.get_figheight(), pad=0.01
    ).outline.set_visible(False)
    return figure


def strips(points: pd.DataFrame, label: str) -> Figure:
    """Draw a dot per row and a bar at each median, from the columns `panel`, `x`, `series` and `value`."""
    places, series = list(points["x"].unique()), list(points["series"].unique())
    figure, panels = _panels(points, series, extra_height=0.4)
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
            _dots(axes, centres + random.uniform(-0.25, 0.25, len(dots)) * width, dots["value"].to_numpy(), name)
        _name_ticks(axes, range(len(places)), places, room=44 // len(places) // min(len(panels), 2))
        axes.set_xlim(-0.5, len(places) - 0.5)
    figure.supylabel(_wrapped(label, figure))
    return figure


def scatters(points: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    """Draw scatter plots from the columns `panel`, `series`, `x` and `y`."""
    figure, panels = _panels(points, list(points["series"].unique()))
    for axes, own in panels:
        for name, dots in own.groupby("series", sort=False):
            _dots(axes, dots["x"].to_numpy(), dots["y"].to_numpy(), name)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=_STEPS))
    figure.supxlabel(x_label)
    figure.supylabel(_wrapped(y_label, figure))
    return figure


def curves(points: pd.DataFrame, x_label: str, y_label: str, *, highest: float = 1) -> Figure:
    """Draw a line with a band per series, from the columns `panel`, `series`, `x`, `mean` and `margin`.

    A band stays from 0 to the `highest` value that is possible.
    """
    figure, panels = _panels(points, list(points["series"].unique()), has_lines=True)
    for axes, own in panels:
        for name, line in own.sort_values("x", kind="stable").groupby("series", sort=False):
            x, mean, margin = (line[column].to_numpy(float, na_value=np.nan) for column in ("x", "mean", "margin"))
            (drawn,) = axes.plot(x, mean, label=str(name), markevery=max(1, len(x) // 8), **series_style(name))
            band = np.clip([mean - margin, mean + margin], 0, highest)
            axes.fill_between(x, *band, color=drawn.get_color(), alpha=0.15, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=_STEPS, integer=pd.api.types.is_integer_dtype(points["x"])))
    figure.supxlabel(x_label)
    figure.supylabel(_wrapped(y_label, figure))
    return figure


def scatter_with_steps(points: pd.DataFrame, line: pd.Series, x_label: str, y_label: str) -> Figure:
    """Draw a scatter plot from the columns `series`, `x` and `y`, with steps through `line`."""
    figure = scatters(points.assign(panel=""), x_label, y_label)
    figure.axes[0].step(line.index, line.to_numpy(float), where="post", color="black", linewidth=1, zorder=1)
    return figure


def bars(values: pd.Series, label: str) -> Figure:
    figure = ReportFigure(0.5 + 0.22 * len(values))
    axes = figure.subplots()
    axes.barh(range(len(values)), values, color=COLOURS[0])
    axes.set_yticks(range(len(values)), [textwrap.fill(short(name, 56), 28) for name in values.index])
    axes.set_xlabel(label)
    axes.invert_yaxis()
    return figure


def intervals(points: pd.DataFrame, title: str, *, are_shares: bool) -> Figure:
    """Draw a dot for each `name` at its `value`, on a line from `low` to `high`, narrow enough for a phone.

    A dot that `is_faint` is hollow, and a gap parts the points of one `block` from the next.
    """
    heights = np.arange(len(points)) + 0.5 * pd.factorize(points["block"])[0]
    names = [textwrap.wrap(short(name, 2 * _LONGEST_LABEL), _LABEL_LINE) for name in points["name"]]
    figure = ReportFigure(0.55 + (0.08 + 0.1 * max(map(len, names))) * (heights[-1] + 1), width=3.6)
    axes, colour = figure.subplots(), COLOURS[0]
    axes.hlines(heights, points["low"], points["high"], colour)
    faces = ["white" if each else colour for each in points["is_faint"]]
    axes.scatter(points["value"], heights, 18, faces, edgecolors=colour, zorder=3, clip_on=False)
    axes.set_yticks(heights, map("\n".join, names))
    axes.set_ylim(heights[-1] + 0.6, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#e6e9ec")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=_STEPS))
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


def effects(points: pd.DataFrame, panel: str, name: str, label: str) -> Figure:
    """Draw each `effect` on a line from `low` to `high`, beside a line at 0. `panel` and `name` name columns."""
    names, groups = list(dict.fromkeys(points[name])), list(points.groupby(panel, sort=False))[:MOST_PANELS]
    figure = ReportFigure(0.45 + len(groups) * (0.2 + 0.16 * len(names)))
    grid = figure.subplots(len(groups), sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (title, own) in zip(grid, groups, strict=True):
        axes.axvline(0, color="#505a64", linewidth=0.6)
        for each, row in own.groupby(name, sort=False):
            look, heights = series_style(each, markersize=5, linestyle="none"), [names.index(each)] * len(row)
            axes.hlines(heights, row["low"], row["high"], look["color"], linewidth=1.2)
            axes.plot(row["effect"], heights, label=str(each), **look)
        axes.set_title(short(title))
    grid[0].set_yticks(range(len(names)), [short(each, _LABEL_LINE) for each in names])
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    grid[0].xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
    figure.supxlabel(textwrap.fill(label, _CHARACTERS - 6))
    return figure


def critical_difference(mean_ranks: pd.Series, difference: float, *, are_apart: bool) -> Figure:
    """Draw Demšar's diagram of sorted mean ranks, with a bar over each run of methods that cannot be told apart.

    Unless Friedman's test has found that some `are_apart`, one bar joins them all.
    """
    ranks, count = mean_ranks.to_numpy(float), len(mean_ranks)
    lasts = np.searchsorted(ranks, ranks + (difference if are_apart else np.inf)) - 1
    runs = [(first, last) for first, last in enumerate(lasts) if last > first and last not in lasts[:first]]
    figure = ReportFigure(0.75 + 0.14 * (count + len(runs) / 2))
    axes, top = figure.subplots(), 1 + len(runs) / 2
    for at, (name, rank) in enumerate(mean_ranks.items()):
        look = series_style(name, linestyle="-", linewidth=0.8, markevery=[0], markersize=5)
        axes.plot([rank, rank, 1], [0, top + at, top + at], label=str(name), clip_on=False, zorder=3, **look)
    for at, (first, last) in enumerate(runs):
        axes.plot(ranks[[first, last]], [0.6 + at / 2] * 2, color="black", linewidth=2, zorder=4, clip_on=False)
    axes.plot([1, 1 + difference], [top + count] * 2, color="black", marker="|", linewidth=0.8)
    names = [f"{short(name, 26)} ({rank:.2f})" for name, rank in mean_ranks.items()]
    axes.set_yticks(top + np.arange(count + 1), [*names, f"CD = {difference:.2f}"])
    axes.set(xlim=(1, max(count, 1.05 + difference)), ylim=(top + count + 0.5, 0), xlabel="mean rank")
    axes.xaxis.set(major_locator=MaxNLocator(8, integer=True), ticks_position="top", label_position="top")
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    return figure


def histograms(points: pd.DataFrame, x_label: str) -> Figure:
    """Draw histograms from the columns `panel`, `series` and `value`. The outer bins gather the furthest values."""
    figure, panels = _panels(points, list(points["series"].unique()), has_lines=True)
    for axes, own in panels:
        edges = np.histogram_bin_edges([], 30, tuple(own["value"].quantile([0.005, 0.995])))
        for name, values in own.groupby("series", sort=False)["value"]:
            shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
            look = series_style(name)
            axes.stairs(shares, edges, color=look["color"], linestyle=look["linestyle"], linewidth=1)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=_STEPS))
        axes.set_yticks([])
    figure.supxlabel(x_label)
    return figure


def stacked_bars(shares: pd.DataFrame, label: str) -> Figure:
    """Draw a bar per row, divided among the columns."""
    figure = ReportFigure(0.8 + 0.22 * len(shares))
    axes, left = figure.subplots(), np.zeros(len(shares))
    for number, (name, column) in enumerate(shares.fillna(0).items()):
        bar_style = {"color": COLOURS[number], "hatch": _HATCHES[number % len(_HATCHES)], "edgecolor": "white"}
        axes.barh(range(len(shares)), column, left=left, label=name, **bar_style)  # type: ignore[arg-type]
        left += column.to_numpy()
    axes.set_yticks(range(len(shares)), [short(name, _LABEL_LINE) for name in shares.index])
    axes.set(xlim=(0, 1), xlabel=label)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _panels(
    points: pd.DataFrame, series: Sequence[object], *, extra_height: float = 0, has_lines: bool = False
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure with a legend and a grid of axes, and each axes with the points of its `panel`."""
    groups = list(points.groupby("panel", sort=False))
    columns, shown = min(2, len(groups)), groups[:MOST_PANELS]
    rows, names = math.ceil(len(shown) / columns), [short(each) for each in series]
    side_by_side = max(1, _CHARACTERS // (6 + max(map(len, names))))
    legend_height = 0.15 * math.ceil(len(names) / side_by_side) if any(series) else 0
    figure = ReportFigure(min(9, 0.3 + legend_height + rows * ((1.9 if columns == 1 else 1.25) + extra_height)))
    panels = []
    for number, (name, own) in enumerate(shown, 1):
        title = textwrap.fill(short(name, 56), 52 // columns - 2, max_lines=2, placeholder="...")
        axes = figure.add_subplot(rows, columns, number, title=title)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=_STEPS))
        panels.append((axes, own))
    lacking = f"{len(shown)} of {len(groups)} panels" if len(groups) > len(shown) else None
    if any(series) or lacking:
        looks = [series_style(each) if has_lines else series_style(each, linestyle="none") for each in series if each]
        handles = [Line2D([], [], **look) for look in looks]
        figure.legend(handles, list(filter(None, names)), loc="outside upper center", ncols=side_by_side, title=lacking)
    return figure, panels


def _wrapped(label: str, figure: Figure) -> str:
    """Return the label of a y axis on as many lines as the figure's height needs."""
    return textwrap.fill(label, int(15 * figure.get_figheight()))


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, name: object) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    look = series_style(name, linestyle="none", markersize=3 if len(x) < 100 else 1.8)
    axes.plot(x[shown], y[shown], label=str(name), alpha=0.75, **look)


def _name_ticks(axes: Axes, positions: Any, names: Any, *, room: int) -> None:
    """Name the ticks of the x axis, slanted if a name is longer than `room`, the characters that fit side by side."""
    names = [short(name, 24) for name in names]
    slant: dict[str, Any] = {"rotation": 45, "fontsize": 6, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(positions, names, **(slant if max(map(len, names)) > room else {}))


def short(name: object, longest: int = _LONGEST_LABEL) -> str:
    """Return a name as printable text of at most `longest` characters."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
