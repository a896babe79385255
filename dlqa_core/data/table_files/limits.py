"""Limits say how large a table may be. Each is checked before the work that it guards."""

from dlqa_core.base.errors import InputError

MOST_BYTES = 2 * 10**9
MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_FIELDS = 500_000_000
MOST_FIELDS_IN_A_SHEET = 50_000_000
# Real tables shrink by a factor of 5 to 50. A bomb is refused long before it has taken MOST_BYTES of memory.
MOST_EXPANSION = 200
BYTES_ALWAYS_UNPACKED = 50 * 10**6


def check_shape(n_rows: int = 0, n_columns: int = 0) -> None:
    for count, most, what in (
        (n_rows, MOST_ROWS, "rows"),
        (n_columns, MOST_COLUMNS, "columns"),
        (n_rows * n_columns, MOST_FIELDS, "cells"),
    ):
        if count > most:
            raise InputError(f"it has more than the limit of {most:,} {what}.")


def check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise InputError(f"it holds more than the limit of {MOST_BYTES:,} bytes.")


def check_expansion(n_packed: int, n_unpacked: int) -> None:
    """Raise `InputError` if compressed content unpacks to too many bytes, in all or for its packed size."""
    check_size(n_unpacked)
    if n_unpacked > max(BYTES_ALWAYS_UNPACKED, MOST_EXPANSION * n_packed):
        raise InputError(
            f"it unpacks to more than the limit of {MOST_EXPANSION} times its size. If you trust it, unpack it first."
        )
