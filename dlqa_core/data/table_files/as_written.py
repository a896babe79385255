"""Recover the fields of a raw table exactly as the file has them, with the spaces that the reader strips."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlqa_core.data.table_files.raw_table import RawTable, stripped
from dlqa_core.data.table_files.spelling import EXACT_POINT, Row

_ROWS_PER_CHUNK = 20_000


def unstripped_rows(text: bytes, separator: str) -> Iterator[Row]:
    """Yield the rows of a text with their spaces, or nothing if stripping cannot have changed any field."""
    edge = b'["\n' + re.escape(separator.encode()) + b"]"
    if len(separator) > 1 or separator in " \0" or (text.isascii() and not re.search(edge + b" | " + edge, text)):
        return
    reader, line = csv.reader(io.StringIO(text.decode()), delimiter=separator), 1
    try:
        for fields in reader:
            yield line, fields
            line = reader.line_num + 1
    except csv.Error:  # such as a stray quote in a title, which the reader skipped
        return


def written_columns(raw: RawTable, positions: dict[str, int], rows: Iterable[Row]) -> pd.DataFrame:
    """Return the columns at `positions` as text. A field that is not found among `rows` stays stripped."""
    spellings, width = pc.replace_substring(raw.spellings, EXACT_POINT, "."), raw.codes.shape[1]
    places = pd.Index(raw.lines)
    chunks, lines, remaining = [], [], iter(rows)
    while chunk := list(itertools.islice(remaining, _ROWS_PER_CHUNK)):
        lines += [line for line, _ in chunk]
        fields = [field for _, own in chunk for field in (own + [""] * (width - len(own)))[:width]]
        chunks.append(pc.replace_substring(pa.array(fields, pa.large_string()), EXACT_POINT, "."))
    found = pd.Index(lines).get_indexer(places)
    columns = {}
    for name, position in positions.items():
        values = spellings.take(np.ascontiguousarray(raw.codes[:, position]))
        if chunks:
            exact = pa.chunked_array(chunks).take(pa.array(found * width + position, mask=found < 0)).combine_chunks()
            values = pc.if_else(pc.equal(stripped(exact.fill_null("")), values), exact.fill_null(""), values)
        columns[name] = pd.Series(values, dtype="str")
    return pd.DataFrame(columns)
