"""What every label parser returns, and the checks that they share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box

MAX_IMAGE_LABEL_BYTES = 16_000_000
MAX_COORDINATE = 1_000_000


class BadLabel(CamoflowError):
    pass


@dataclass(frozen=True)
class Labels:
    boxes: tuple[Box, ...]
    frame: tuple[int, int] | None = None  # the width and height that the file assumes


def read_label_file(file: Path, limit: int = MAX_IMAGE_LABEL_BYTES) -> bytes:
    if not file.is_file():
        raise BadLabel("it is a broken link or not a regular file")
    if file.stat().st_size > limit:
        raise BadLabel(f"it is larger than the limit of {limit:,} bytes")
    return file.read_bytes()


def text_lines(data: bytes) -> list[str]:
    try:
        return data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise BadLabel("it is not UTF-8 text; save it as UTF-8") from error


def parse_lines(data: bytes, parse: Callable[[list[str]], Box | None]) -> tuple[Box, ...]:
    """One box a line. Blank lines and lines that start with # hold none."""
    boxes = []
    for number, line in enumerate(text_lines(data), start=1):
        if (words := line.split()) and not words[0].startswith("#"):
            try:
                boxes.append(parse(words))
            except BadLabel as error:
                raise BadLabel(f"line {number}: {error}") from error
    return tuple(filter(None, boxes))


def numbers(values: Iterable[object]) -> tuple[float, ...]:
    parsed = []
    for value in values:
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not abs(number) <= MAX_COORDINATE:
            raise BadLabel(f"expected a number with a decimal point, up to {MAX_COORDINATE:,}, but found {value!r:.40}")
        parsed.append(number)
    return tuple(parsed)


def box_around(polygons: Sequence[tuple[float, ...]], label: str) -> Box:
    if any(len(polygon) < 6 or len(polygon) % 2 for polygon in polygons):
        raise BadLabel("an outline needs at least three points, each an x and a y")
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return Box((min(xs), min(ys), max(xs), max(ys)), label, polygons=tuple(polygons))


NORMALISED = (1, 1)
