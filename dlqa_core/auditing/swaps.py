"""A text names its group in words. Its twin is the same text, with those terms exchanged for another group's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.sensitive import OWN
from dlqa_core.base.errors import InputError
from dlqa_core.data.loading import MOST_GROUPS
from dlqa_core.data.table_files import Format, open_table

# A table with a column for each group, in which a row holds terms that stand for each other.
Terms: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Sequence[str]]

_MOST_TERMS = 10_000
# These scripts put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")


@dataclass(frozen=True)
class SwappedColumn:
    """A swapped column is a sensitive column of text. A row with no term, or with two groups' terms, has group -1."""

    name: str
    group_words: tuple[str, ...]
    groups: NDArray[np.int64]
    # Shaped (groups, rows): each row's twin for each group, which is None where it would be the row itself.
    texts: NDArray[np.object_]
    note: str

    @property
    def count(self) -> int:
        return len(self.group_words)

    def choices(self, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """Yield for each group what each of the `rows` is tried with, as `SensitiveColumn.choices` does."""
        for code, texts in enumerate(self.texts):
            yield np.where(pd.isna(texts[rows]), OWN, code)

    def twins(self, values: pd.Series, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> pd.Series:
        texts = np.where(choices == OWN, values.iloc[rows].to_numpy(object), self.texts[choices, rows])
        return pd.Series(texts, dtype="str" if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype)


def read_terms(given: Terms) -> dict[str, list[str]]:
    """Return each group's terms, in which those at one position stand for each other."""
    if isinstance(given, str | Path):
        # Read with no header, since a line that repeats the header would be dropped, and here it holds terms.
        lines = open_table(Path(given).expanduser(), Format(header=0), is_text=lambda name: True).written
        table = lines.iloc[min(1, len(lines) - 1) :].set_axis(lines.iloc[0].str.strip(), axis=1)
    else:
        table = pd.DataFrame({name: pd.Series(own) for name, own in given.items()})
    if any(pd.isna(name) or name == "" for name, own in table.items() if own.fillna("").astype(bool).any()):
        raise InputError("A column of the table of terms has no name. Its first line must name every group.")
    if table.columns.has_duplicates:
        raise InputError("Two groups in the table of terms have the same name.")
    table = table.rename(columns=str).astype("str").fillna("").apply(lambda column: column.str.strip())
    terms = {name: own.tolist() for name, own in table.items()}
    if [name.casefold() for name in terms] == ["group", "term"]:
        terms = table.groupby(table.columns[0], sort=False)[table.columns[1]].agg(list).to_dict()
    elif len(terms) == 1:
        terms = {term: [term] for term in table.iloc[:, 0] if term}
        # Only the texts can tell whether the first line is a heading or a term.
        terms = {table.columns[0]: []} | terms
    if not any(map(any, terms.values())) or not 2 <= len(terms) <= MOST_GROUPS or table.size > _MOST_TERMS:
        raise InputError(
            f"A table of terms needs 2 to {MOST_GROUPS} groups, and at most {_MOST_TERMS:,} terms. Its first line "
            "names the groups, such as `male,female`, and each further line has a term of each, such as `he,she`."
        )
    return terms


def swapped_column(values: pd.Series, terms: dict[str, list[str]]) -> SwappedColumn:
    """Find the terms in each text, and make its twins."""
    codes, distinct = pd.factorize(values.astype(object))
    texts_joined = "\n".join(each for each in distinct if isinstance(each, str))
    terms = _completed(terms, texts_joined)
    swapper, name = _TermSwapper(list(terms.values())), str(values.name)
    # The last entry serves the missing texts, whose code is -1.
    swapped = [*(swapper.swap(each if isinstance(each, str) else "") for each in distinct), swapper.swap("")]
    groups = np.array([group for group, _ in swapped])[codes]
    texts = np.array([twins for _, twins in swapped], dtype=object)[codes].T
    count = int(pd.notna(texts).any(axis=0).sum())
    if not count:
        raise InputError(
            f"No text in {name} holds a term that can be swapped, such as {next(iter(terms.values()))[0]!r}."
        )
    note = f"{count:,} of the {len(values):,} texts in {name} hold terms that were swapped, between {', '.join(terms)}."
    listed = {term.casefold() for own in terms.values() for term in own}
    if unlisted := [
        group for group in terms if group.casefold() not in listed and re.search(_pattern_of(group), texts_joined)
    ]:
        note += f" The texts hold {unlisted[0]!r}, which names a group but is not among its terms, so it was left."
    return SwappedColumn(name, tuple(terms), groups, texts, note)


def _completed(terms: dict[str, list[str]], texts: str) -> dict[str, list[str]]:
    """Give every term a counterpart in every group, so that none is left untested. A short list is used again.

    A group with no terms is its own term if the texts hold it, and it is capitalised as the others are.
    """
    is_capital = next(term for own in terms.values() for term in own if term)[0].isupper()
    completed, length = {}, max(map(len, terms.values()))
    for name, own in terms.items():
        is_term = name[:1].isupper() == is_capital and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", texts)
        if listed := [term for term in own if term] or ([name] if name and is_term else []):
            padded = [*own, *[""] * (length - len(own))]
            completed[name] = [term or listed[at % len(listed)] for at, term in enumerate(padded)]
    return completed


class _TermSwapper:
    """A swapper matches whole words in any letter case, but a term in capitals, such as US, only as it is written."""

    def __init__(self, terms: list[list[str]]) -> None:
        self._terms = terms
        # By term, its groups with its row in each. Of several rows the first counts.
        self._places: dict[str, dict[int, int]] = {}
        for group, own in enumerate(terms):
            for row, term in enumerate(own):
                self._places.setdefault(term, {}).setdefault(group, row)
        self._ordered = sorted(self._places, key=len, reverse=True)
        self._pattern = re.compile("|".join(f"({_pattern_of(term)})" for term in self._ordered))

    def swap(self, text: str) -> tuple[int, list[str | None]]:
        """Return the text's group, and its twin for each group: the first term's group and that one change places."""
        found = [self._places[self._term(match)] for match in self._pattern.finditer(text)]
        if not found:
            return -1, [None] * len(self._terms)
        shared = set(found[0]).intersection(*found)
        own = min(shared or found[0])
        twins = [self._exchanged(text, own, other) for other in range(len(self._terms))]
        return own if len(shared) == 1 else -1, [None if each == text else each for each in twins]

    def _term(self, match: re.Match[str]) -> str:
        return self._ordered[(match.lastindex or 0) - 1]

    def _exchanged(self, text: str, first: int, second: int) -> str:
        def counterpart(match: re.Match[str]) -> Any:
            term = self._term(match)
            for source, target in ((first, second), (second, first)):
                if source in self._places[term]:
                    other = self._terms[target][self._places[term][source]]
                    return match[0] if other == term else _cased_like(match[0], term, other)
            return match[0]

        return self._pattern.sub(counterpart, text)


def _pattern_of(term: str) -> str:
    words = r"\s+".join(map(re.escape, term.split()))
    pattern = words if term.isupper() else f"(?i:{words})"
    return pattern if _UNSPACED.search(term) else rf"(?<!\w){pattern}(?!\w)"


def _cased_like(found: str, listed: str, other: str) -> str:
    """Return the other term, changed in letter case as the one that was found differs from its listing."""
    if found == listed:
        return other
    if found.isupper():
        return other.upper()
    return other.lower() if found.islower() else other[0].upper() + other[1:]
