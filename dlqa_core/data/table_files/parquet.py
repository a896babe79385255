"""Read a Parquet file as a raw table, so that it is typed by the same rules as its CSV export."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files import limits
from dlqa_core.data.table_files.raw_table import RawTable, encode
from dlqa_core.data.table_files.spelling import EXACT_POINT, tidy


def raw_table_of_parquet(content: bytes) -> RawTable:
    metadata = pq.read_metadata(pa.BufferReader(content))
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    limits.check_size(sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)))
    if not metadata.num_rows or not metadata.num_columns:
        raise InputError("it has no rows.")
    schema = metadata.schema.to_arrow_schema()
    for field in schema:
        if pa.types.is_nested(field.type):
            raise InputError(f"column {field.name!r} is nested ({field.type}). Flatten or remove it.")
    # As dictionaries, long values that repeat take no more memory than they do in the file.
    table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=schema.names).read()

    # pandas stores its index last, or only describes it if it is a range.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = [
        (entry["name"], pa.chunked_array([np.arange(entry["start"], entry["stop"], entry["step"])]))
        for entry in index
        if isinstance(entry, dict)
        and entry["name"] is not None
        and len(range(entry["start"], entry["stop"], entry["step"])) == len(table)
    ]
    columns += sorted(zip(table.column_names, table.columns, strict=True), key=lambda pair: pair[0] not in index)
    columns = [
        (str(name), values)
        for name, values in columns
        if not (str(name).startswith("__index_level_") and pa.types.is_integer(values.type))
    ]
    spellings, codes = encode([_spelt(name, chunk) for name, values in columns for chunk in values.chunks])
    names = [tidy(name) for name, _ in columns]
    return RawTable(names, spellings, codes.reshape(len(columns), -1).T, np.arange(1, len(table) + 1), "row")


def _spelt(name: str, values: pa.Array) -> pa.DictionaryArray:
    """Return a chunk of a column as dictionary-encoded text, in which a null is empty."""
    if isinstance(values, pa.ExtensionArray):
        values = pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    elif pa.types.is_null(values.type):
        values = values.cast(pa.string())
    elif pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    coded = values.dictionary_encode()
    try:
        texts = _texts(coded.dictionary).cast(pa.large_string())
    except pa.ArrowException as error:
        raise InputError(
            f"column {name!r} holds {coded.dictionary.type} values, neither numbers nor text. Remove it."
        ) from error
    with_gap = pa.concat_arrays([texts.fill_null(""), pa.array([""], pa.large_string())])
    return pa.DictionaryArray.from_arrays(coded.indices.cast(pa.int32()).fill_null(len(texts)), with_gap)


def _texts(distinct: pa.Array) -> pa.Array:
    """Spell floats, decimals, booleans and times as text. Values of other types stay as they are."""
    kind = distinct.type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pc.replace_substring(distinct.cast(pa.string()), ".", EXACT_POINT)
    if pa.types.is_boolean(kind):
        return pc.if_else(distinct, "True", "False")
    if pa.types.is_temporal(kind):
        return pa.array([str(value).removesuffix(" 00:00:00") for value in distinct.to_pylist()], pa.string())
    return distinct
