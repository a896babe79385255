"""Hold a table as a rectangle of codes, so that all later work is done once per distinct value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dlqa_core.data.table_files.numerals import normalised

_SPACES = (
    " \t\n\r\v\f\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}"
)


@dataclass(frozen=True)
class RawTable:
    """A raw table holds a file's fields as text, before its columns are given unique names and types."""

    # None without a header; an empty name for a column that has none.
    names: list[str] | None
    # Every distinct value, stripped and in one Unicode form, and indices into them shaped (rows, columns).
    spellings: pa.Array
    codes: NDArray[np.int32]
    # Where each row is in the file, and what that is called.
    lines: NDArray[np.int64]
    line_word: str


def stripped(spellings: pa.Array) -> pa.Array:
    """Return the texts without spaces around them, and in one Unicode form."""
    return normalised(pc.utf8_trim(spellings, _SPACES), "NFC")


def encode(chunks: Sequence[pa.DictionaryArray]) -> tuple[pa.Array, NDArray[np.int32]]:
    """Return the distinct spellings in all chunks, and the code of each field in turn."""
    merged = stripped(pa.concat_arrays([chunk.dictionary for chunk in chunks])).dictionary_encode()
    recoded = np.split(merged.indices.to_numpy(), np.cumsum([len(chunk.dictionary) for chunk in chunks])[:-1])
    codes = [new[chunk.indices.to_numpy()] for new, chunk in zip(recoded, chunks, strict=True)]
    return merged.dictionary, np.concatenate(codes)
