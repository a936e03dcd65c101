"""Buffers that hold a varying number of rows. Their size is fixed, so that any checkpoint fits them."""

from torch import Tensor


def store_rows(buffer: Tensor, rows: Tensor) -> None:
    """Replace what `buffer` holds with as many of `rows` as fit. The others are zero."""
    rows = rows[: len(buffer)]
    buffer.zero_()
    buffer[: len(rows)] = rows


def used_rows(buffer: Tensor) -> Tensor:
    return buffer[buffer.any(dim=1)]
