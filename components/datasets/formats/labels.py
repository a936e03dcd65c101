"""What every reader of labels gives, and the checks that they share."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Classes, Split
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box

MAX_IMAGE_LABEL_BYTES = 16_000_000
MAX_DATASET_LABEL_BYTES = 1_000_000_000
MAX_COORDINATE = 1_000_000
NORMALISED = (1, 1)  # the frame of coordinates that are shares of the image
UNNAMED = "object"  # the class of a box that names none
_ELLIPSE_POINTS = 48
_YES = {"1", "1.0", "true", "yes"}
_NO = {"", "0", "0.0", "false", "no", "none", "unspecified"}


class BadLabel(CamoflowError):
    """Its message is a clause, to follow the name of the file."""


@dataclass(frozen=True, kw_only=True)
class Labels:
    """What one file says about one image."""

    file: str = ""
    image: str | None = None  # the image's path as the file gives it; None for the image with the file's own name
    boxes: tuple[Box, ...] = ()
    frame: tuple[int, int] | None = None  # the width and height that the boxes assume
    fault: str | None = None  # why they could not be read
    split: Split | None = None
    image_id: int | str | None = None
    classes: Classes = ()
    skipped: tuple[str, ...] = ()  # the kinds of its shapes that have no area, such as points

    @property
    def source(self) -> str:
        """Where they are, for messages."""
        return self.file if self.image is None else f"{self.file} → {self.image}"


def read_label_file(file: Path, limit: int = MAX_IMAGE_LABEL_BYTES) -> bytes:
    if not file.is_file():
        raise BadLabel("it is a broken link or not a regular file")
    if file.stat().st_size > limit:
        raise BadLabel(f"it is larger than the limit of {limit:,} bytes")
    try:
        return file.read_bytes()
    except PermissionError as error:
        raise BadLabel("there is no permission to read it") from error


@contextmanager
def following(layout: str) -> Iterator[None]:
    """Within it, a missing key or a value of the wrong type is a `BadLabel` that names the format."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise BadLabel(f"it does not follow {layout}'s layout ({type(error).__name__}: {error})") from error


def labels_or_fault(read: Callable[[], Labels], file: str, image: str | None = None) -> Labels:
    """What `read` gives. If it fails, only this image is lost, and the fault says why."""
    try:
        return replace(read(), file=file, image=image)
    except BadLabel as error:
        return Labels(file=file, image=image, fault=str(error))


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadLabel("it is not UTF-8 text; save it as UTF-8") from error


def rows_of(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and words, leaving out blank lines and those that start with #."""
    for number, line in enumerate(decode_text(data).splitlines(), start=1):
        words = line.split()
        if words and not words[0].startswith("#"):
            yield number, words


def parse_lines(data: bytes, parse: Callable[[list[str]], Box | None]) -> tuple[Box, ...]:
    """One box a line. `parse` gets a line's words, and gives None for a header."""
    boxes = []
    for number, words in rows_of(data):
        try:
            box = parse(words)
        except BadLabel as error:
            raise BadLabel(f"line {number}: {error}") from error
        if box:
            boxes.append(box)
    return tuple(boxes)


def numbers(values: Iterable[object]) -> tuple[float, ...]:
    """Finite numbers, which may be written as text."""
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


def is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False


def flag(value: object) -> bool:
    """A yes or a no, which may be written as text. A missing one is a no."""
    text = str(value).strip().lower()
    if text not in _YES and text not in _NO:
        raise BadLabel(f"expected 0 or 1, but found {value!r:.40}")
    return text in _YES


def class_name(value: object, unnamed: str = UNNAMED) -> str:
    """A class's name without what cannot be seen, such as a spreadsheet's no-break spaces."""
    name = "" if value is None else as_text(str(value))
    return name.replace("\xa0", " ").replace("\0", "").strip() or unnamed


def frame_of(width: object, height: object) -> tuple[int, int] | None:
    """The image size that a file states. Tools write nothing, 0 or 1 where they do not know it."""
    frame_width, frame_height = map(int, numbers([width or 0, height or 0]))
    return (frame_width, frame_height) if min(frame_width, frame_height) > 1 else None


def as_difficult(box: Box) -> Box:
    return replace(box, crowd=True, difficult=True)


def box_around(polygons: Sequence[tuple[float, ...]], label: str) -> Box:
    """The upright box around outlines, each x, y, x, y, …, which it keeps as its shape."""
    if any(len(polygon) < 6 or len(polygon) % 2 for polygon in polygons):
        raise BadLabel("an outline needs at least three points, each an x and a y")
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    return Box((min(xs), min(ys), max(xs), max(ys)), label, polygons=tuple(polygons))


def rotated_box(box: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Box:
    """A box turned clockwise about `pivot`, by default its centre."""
    if degrees % 360 == 0:
        return box
    left, top, right, bottom = box.xyxy
    centre = ((left + right) / 2, (top + bottom) / 2)
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return box_around([_rotated(corners, degrees, pivot or centre)], box.label)


def ellipse_box(centre: tuple[float, float], radii: tuple[float, float], degrees: float, label: str) -> Box:
    """An ellipse, turned clockwise about its centre, as an outline."""
    (x, y), (radius_x, radius_y) = centre, radii
    angles = [math.tau * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS)]
    points = [(x + radius_x * math.cos(angle), y + radius_y * math.sin(angle)) for angle in angles]
    return box_around([_rotated(points, degrees, centre)], label)


def _rotated(points: Iterable[tuple[float, float]], degrees: float, pivot: tuple[float, float]) -> tuple[float, ...]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    pivot_x, pivot_y = pivot
    outline = []
    for x, y in points:
        right, down = x - pivot_x, y - pivot_y
        outline += [pivot_x + right * cos - down * sin, pivot_y + right * sin + down * cos]
    return tuple(outline)
