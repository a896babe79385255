"""Give the report's figures one look, which suits a column of a paper and does not rely on colour."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Of one column in the two-column formats of the ACM and the IEEE.
COLUMN_INCHES = 3.3
# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "os^Dv<>P"
_LINES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "font.size": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 7,
    "axes.titley": 1,  # finding the best height for each title is slow
    "figure.labelsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1,
    "svg.fonttype": "none",
    "svg.hashsalt": "dlqa",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "ps.fonttype": 42,
}
# By its name, the number of each series in the report that is being drawn.
_numbers: ContextVar[dict[str, int]] = ContextVar("numbers of series")


@contextmanager
def style(methods: Iterable[str] = ()) -> Iterator[None]:
    """Apply the report's Matplotlib settings, whatever the user's own are. Within it, a name keeps one look."""
    settings = {
        key: value for key, value in matplotlib.rcParamsDefault.items() if key not in ("backend", "interactive")
    }
    token = _numbers.set({name: number for number, name in enumerate(dict.fromkeys(methods))})
    try:
        with matplotlib.rc_context(settings | _SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            warnings.filterwarnings("ignore", "constrained_layout not applied")
            yield
    finally:
        _numbers.reset(token)


def series_style(name: object, **changes: Any) -> dict[str, Any]:
    """Return the colour, marker and line of a method or another series, as arguments of `plot`."""
    numbers = _numbers.get()
    number = numbers.setdefault(str(name), len(numbers)) if name != "" else 0
    colour, marker, line = (each[number % len(each)] for each in (COLOURS, _MARKERS, _LINES))
    return {
        "color": colour,
        "marker": marker,
        "linestyle": line,
        "markeredgewidth": 0,
        "linewidth": 1,
        "markersize": 3.5,
    } | changes


class ReportFigure(Figure):
    """A report's figure keeps its look and embeds its fonts wherever it is saved, and shows itself in a notebook."""

    def __init__(self, height: float, width: float = COLUMN_INCHES) -> None:
        super().__init__((width, height), layout="constrained")

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png", dpi=160)
        return content.getvalue()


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
