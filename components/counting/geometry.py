"""The line that items cross, and the region that they must be in."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from camoflow.components.counting.record import Point, Rules
from camoflow.components.errors import CamoflowError

Line = tuple[Point, Point]
Outline = str | Sequence[float] | Sequence[Sequence[float]]  # "x,y,x,y", those numbers, or pairs of them

_MIN_EXTENT = 2  # pixels; anything smaller was meant as shares of the frame


class OutsideFrame(CamoflowError):
    """The line or the region misses a frame altogether."""


def line_from(given: Outline) -> Line:
    expected = "two points in pixels as X1,Y1,X2,Y2, such as 960,0,960,1080"
    points = _points(given)
    if len(points) != 2 or math.dist(*points) < _MIN_EXTENT:
        raise CamoflowError(f"--line got {given!r}; expected {expected}.")
    return points[0], points[1]


def region_from(given: Outline) -> tuple[Point, ...]:
    """Two points are a rectangle's opposite corners, and more are an outline."""
    expected = "a rectangle in pixels as LEFT,TOP,RIGHT,BOTTOM, such as 0,300,1920,900, or an outline as X,Y,X,Y,X,Y,…"
    points = _points(given)
    if len(points) == 2:
        (left, top), (right, bottom) = points
        points = ((left, top), (right, top), (right, bottom), (left, bottom))
    if not points or cv2.contourArea(_contour(points)) < _MIN_EXTENT**2:
        raise CamoflowError(f"--region got {given!r}; expected {expected}.")
    return points


def is_within(point: Point, region: Sequence[Point] | None) -> bool:
    """Without a region, everything is."""
    return region is None or cv2.pointPolygonTest(_contour(region), point, measureDist=False) >= 0


def require_within_frame(rules: Rules, width: int, height: int, *, is_video: bool) -> None:
    """Refuse a frame in which nothing could ever be counted, as its 0 would pass for a clean river."""
    for option, points in (("--line", rules.line if is_video else None), ("--region", rules.region)):
        if points and ((np.min(points, axis=0) >= (width, height)).any() or (np.max(points, axis=0) <= 0).any()):
            raise OutsideFrame(f"{option} lies outside its {width} × {height} pixels")


def distance_across(point: Point, line: Line) -> float:
    """How far a point lies from the endless line through `line`. The sign tells the side."""
    (x1, y1), (x2, y2) = line
    return ((point[0] - x1) * (y2 - y1) - (point[1] - y1) * (x2 - x1)) / math.dist(*line)


def crossing_share(before: Point, after: Point, line: Line) -> float | None:
    """How far along the step from `before` to `after` it crosses the line between its ends. None if it does not."""
    start, end = distance_across(before, line), distance_across(after, line)
    if (start > 0) == (end > 0):
        return None
    passes_between_ends = distance_across(line[0], (before, after)) * distance_across(line[1], (before, after)) <= 0
    return start / (start - end) if passes_between_ends else None


def directions_of(line: Line) -> tuple[str, str]:
    """In words, as on the screen: the way in which `distance_across` grows, and the way in which it falls."""
    (x1, y1), (x2, y2) = line
    if abs(y2 - y1) >= abs(x2 - x1):
        return ("right", "left") if y2 > y1 else ("left", "right")
    return ("up", "down") if x2 > x1 else ("down", "up")


def _points(given: Outline) -> tuple[Point, ...]:
    """Empty unless `given` is pairs of numbers."""
    try:
        numbers = np.array(given.replace(",", " ").split() if isinstance(given, str) else given, float).reshape(-1, 2)
    except (ValueError, TypeError):
        return ()
    return tuple((x, y) for x, y in numbers.tolist()) if (np.abs(numbers) < 1e6).all() else ()


def _contour(points: Sequence[Point]) -> np.typing.NDArray[np.float32]:
    return np.array(points, np.float32)
