"""What a section of the report is made of."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure as Drawing


@dataclass(frozen=True)
class TableBlock:
    name: str
    caption: str
    frame: pd.DataFrame
    # Shown only when the reader opens it.
    folded: bool = False
    # Cells to stress, as (row position, column name).
    marked: frozenset[tuple[int, str]] = frozenset()


@dataclass(frozen=True)
class FigureBlock:
    name: str
    caption: str
    drawing: Drawing


@dataclass(frozen=True)
class CodeBlock:
    text: str


# A string is a paragraph.
Block = str | TableBlock | FigureBlock | CodeBlock


@dataclass(frozen=True)
class Answer:
    """`findings` are plain sentences computed from the data."""

    findings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    """`name` begins the names of its files. `with_unusable` is the answer with diverged and one-class models."""

    name: str
    title: str
    method: str
    answer: Answer
    with_unusable: Answer | None = None
    # Whether its findings also open the report.
    leads: bool = True
    # Its findings are things that the reader must know before trusting the others.
    is_warning: bool = False
