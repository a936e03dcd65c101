"""The header of a table that a person has made, whose columns may be called several things."""

import csv
import re
from collections.abc import Mapping, Sequence


def header_names(line: str, delimiter: str) -> list[str]:
    """A line's cells in lower case, without spaces, punctuation or a unit in brackets."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.lower()) for cell in cells]


def positions_of(meanings: Mapping[str, str], names: Sequence[str]) -> dict[str, int]:
    """Where each meaning is among `names`. A meaning lists its spellings between spaces, from the likeliest on."""
    columns = {}
    for meaning, spellings in meanings.items():
        positions = [names.index(name) for name in spellings.split() if name in names]
        if positions:
            columns[meaning] = positions[0]
    return columns
