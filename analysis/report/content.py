"""A section of the report is made of findings and of blocks: paragraphs, tables, figures and code."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class TableBlock:
    """A table block shows a DataFrame with a caption. `name` becomes part of the names of its files."""

    name: str
    caption: str
    frame: pd.DataFrame
    # Shown only when the reader opens it.
    folded: bool = False
    # Fields to stress, as (row position, column name).
    marked: frozenset[tuple[int, str]] = frozenset()
    # The column of the methods that compete, among which the best of each measure is then marked.
    rival: str = ""
    # The same rows with fewer columns, for LaTeX.
    for_paper: pd.DataFrame | None = None


@dataclass(frozen=True)
class FigureBlock:
    """A figure block shows a Matplotlib figure with a caption. `name` becomes part of the name of its file."""

    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class CodeBlock:
    """A code block shows its text verbatim."""

    text: str


@dataclass(frozen=True)
class ListBlock:
    """A list block shows sentences as a list."""

    items: list[str]


@dataclass(frozen=True)
class FactsBlock:
    """A facts block shows short texts, each beside its name."""

    facts: dict[str, str]


# A string is a paragraph.
Block = str | TableBlock | FigureBlock | CodeBlock | ListBlock | FactsBlock


@dataclass(frozen=True)
class VerdictBanner:
    """A verdict banner opens a page about one model. `passed` is None if there was nothing to pass."""

    subtitle: str
    headline: str
    summary: str
    passed: bool | None


@dataclass(frozen=True)
class Answer:
    """An answer is the body of a section: `findings`, plain sentences computed from the data, and their `blocks`."""

    findings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Lead:
    """A lead is one sentence that answers a question, after a short `label`. The lowest `priority` opens the report."""

    label: str
    text: str
    priority: int


@dataclass(frozen=True)
class Section:
    """A section poses one question in its `title`, explains its `method` and gives the `answer`.

    `name` begins the names of its files. `with_unusable` is the answer with the unusable models too.
    """

    name: str
    title: str
    method: str
    answer: Answer
    with_unusable: Answer | None = None
    # With any, it stands open with its first figure. Without, it is folded beneath the one that has the same `place`.
    leads: list[Lead] = field(default_factory=list)
    # Its experiment, and whether it is about the "methods", the "contexts" or their "order".
    place: tuple[str, str] | None = None
    # Its leads are things that the reader must know before trusting the others.
    is_warning: bool = False
