"""Write a table as LaTeX that fits one column of a two-column paper. A user's names stay text.

A value that all rows share goes into a note, leading names may become headings, and what is still too wide or too long
is cut into several tabulars.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from analysis.report.formats import as_text, is_number

# In points. A column is 229 wide in the narrowest of the usual formats, and the text is set in 7.
_WIDTH, _GAP = 226.0, 4.0
_WIDEST_TEXT, _WIDEST_NAMES = 72.0, 120.0
_MOST_LINES, _MOST_ROWS = 60, 200
_LONGEST_WORD = 7

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # At the start of a row, these would be read as options of the line break before.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)
# The widths of Computer Modern at 7 points, rounded up. Times is narrower.
_WIDTHS = {" ": 2.8, "t": 3.2, "r": 3.2, "s": 3.2, "_": 3.5, "m": 6.6, "w": 5.8} | dict.fromkeys("iljf.,:;'()[]", 3.0)
_WIDTHS |= dict.fromkeys("iljf.,:;'", 2.5) | dict.fromkeys("0123456789aego/", 4.0) | dict.fromkeys("cz", 3.6)
_OF_BOLD = 1.15


@dataclass(frozen=True)
class _TableColumn:
    """A table's column has a title, a text for each row, and the positions of those in bold."""

    title: str
    texts: list[str]
    bold: frozenset[int]
    is_number: bool

    @functools.cached_property
    def natural_width(self) -> float:
        fields = (_width(text) * (_OF_BOLD if at in self.bold else 1) for at, text in enumerate(self.texts))
        return max([*fields, *map(_width, self.title.split())])

    @property
    def width(self) -> float:
        return min(self.natural_width, _WIDEST_TEXT)

    @property
    def wraps(self) -> bool:
        return self.natural_width > _WIDEST_TEXT

    @property
    def form(self) -> str:
        return f"p{{{_WIDEST_TEXT:g}pt}}" if self.wraps else "r" if self.is_number else "l"

    def header(self) -> str:
        if self.wraps:
            return _wrapping(self.title)
        lines: list[str] = []
        for word in self.title.split():
            if lines and _width(f"{lines[-1]} {word}") <= self.width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        stacked = r"\\".join(map(_escaped, lines))
        return rf"\shortstack[{self.form}]{{{stacked}}}" if len(lines) > 1 else stacked

    def field(self, row: int) -> str:
        text, is_bold = self.texts[row], row in self.bold
        if self.wraps:
            return _wrapping(text, is_bold)
        escaped = re.sub("^-", "--", _escaped(text)) if self.is_number else _escaped(text)
        return rf"\textbf{{{escaped}}}" if is_bold else escaped


def to_latex(caption: str, frame: pd.DataFrame, marked: frozenset[tuple[int, str]]) -> bytes:
    """Return a file to be input where a table's content goes. The `marked` fields are bold."""
    columns, notes = _columns(frame.head(_MOST_ROWS), marked), []
    if len(frame) == 1:
        bold = frozenset(at for at, each in enumerate(columns) if each.bold)
        titles, texts = [each.title for each in columns], [each.texts[0] for each in columns]
        columns = [_TableColumn("", titles, frozenset(), False), _TableColumn("value", texts, bold, False)]
    elif any(len(set(each.texts)) > 1 for each in columns):
        shared = [
            each for each in columns if len(set(each.texts)) == 1 and (not each.is_number or each.title == "models")
        ]
        notes = [f"{each.title}: {each.texts[0]}" for each in shared]
        columns = [each for each in columns if each not in shared]
    if len(frame) > _MOST_ROWS:
        notes.append(f"the first {_MOST_ROWS} of {len(frame):,} rows")
    names = list(itertools.takewhile(lambda each: not each.is_number, columns))
    names = names if len(names) < len(columns) else names[:1]
    values, headings = columns[len(names) :], []
    while len(names) > 1 and _total(names) > _WIDEST_NAMES:
        headings.append(names.pop(0))
    parts = [
        _tabular(headings, [*names, *part], rows)
        for part in _fitting(names, values)
        for rows in _pages(headings, columns)
    ]
    if notes:
        parts[-1] += "\n" + r"\par\smallskip " + _escaped("; ".join(notes))
    lines = [
        f"% {' '.join(caption.split())}",
        r"% Needs \usepackage{booktabs}",
        rf"{{\fontsize{{7}}{{8.5}}\selectfont\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}\centering",
        "\n\\par\\medskip\n".join(parts),
        r"\par}",
    ]
    return "".join(f"{each}\n" for each in lines).encode()


def _columns(frame: pd.DataFrame, marked: frozenset[tuple[int, str]]) -> list[_TableColumn]:
    """Return the columns as text, with each margin joined to its mean."""
    texts = dict(zip(frame, zip(*as_text(frame), strict=True), strict=True))
    columns = []
    for name in (each for each in frame if str(each).removesuffix(" ±") == each or each[:-2] not in frame):
        margins = texts.get(f"{name} ±", ["-"] * len(frame))
        own = [text if margin == "-" else f"{text}±{margin}" for text, margin in zip(texts[name], margins, strict=True)]
        bold = frozenset(row for row, column in marked if column == name)
        columns.append(_TableColumn(str(name).replace("_", " "), own, bold, is_number(frame[name])))
    return columns


def _total(columns: Sequence[_TableColumn]) -> float:
    return sum(each.width + _GAP for each in columns) - _GAP


def _fitting(names: list[_TableColumn], values: list[_TableColumn]) -> Iterator[list[_TableColumn]]:
    """Yield runs of the columns of values that fit beside the names."""
    part: list[_TableColumn] = []
    for column in values:
        if part and _total([*names, *part, column]) > _WIDTH:
            yield part
            part = []
        part.append(column)
    yield part


def _pages(headings: list[_TableColumn], columns: list[_TableColumn]) -> Iterator[list[int]]:
    """Yield runs of rows that fit on a page, with those under one heading together."""
    keys = [tuple(each.texts[row] for each in headings) for row in range(len(columns[0].texts))]
    page: list[int] = []
    lines = 0.0
    for row in sorted(range(len(keys)), key=lambda row: keys.index(keys[row])):
        height = max(1 + 1.3 * _width(each.texts[row]) // _WIDEST_TEXT if each.wraps else 1 for each in columns)
        height += 2 * (not page or keys[row] != keys[page[-1]])
        if page and lines + height > _MOST_LINES:
            yield page
            page, lines = [], 0.0
        page.append(row)
        lines += height
    yield page


def _tabular(headings: list[_TableColumn], columns: list[_TableColumn], rows: list[int]) -> str:
    lines = [
        rf"\begin{{tabular}}{{@{{}}{''.join(each.form for each in columns)}@{{}}}}",
        r"\toprule",
        " & ".join(each.header() for each in columns) + r" \\",
    ]
    for heading, own in itertools.groupby(rows, lambda row: " / ".join(each.texts[row] for each in headings)):
        lines.append(r"\midrule")
        if heading:
            form = "l" if _width(heading) * _OF_BOLD < _WIDTH else f"p{{{_WIDTH:g}pt}}"
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}{form}@{{}}}}{{\itshape {_wrapping(heading)}}} \\")
        lines += [" & ".join(each.field(row) for each in columns) + r" \\" for row in own]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _width(text: str) -> float:
    return sum(
        _WIDTHS.get(each, 4.5 if each.islower() or each == "-" else 7.8 if each in "MW" else 6.6) for each in text
    )


def _escaped(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split()).translate(_ESCAPES)


def _wrapping(text: str, is_bold: bool = False) -> str:
    """Return text that is set ragged, and whose long words may break."""
    words = (re.findall(rf"[^_,(/]{{1,{_LONGEST_WORD}}}[_,(/]?|.", word) for word in text.split())
    breakable = " ".join(r"\hspace{0pt}".join(map(_escaped, parts)) for parts in words)
    return r"\rightskip=0pt plus 1fil " + (rf"\textbf{{{breakable}}}" if is_bold else breakable)
