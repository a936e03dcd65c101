"""Rectangles of whole pixels, and labelled boxes. Nothing here needs NumPy, so importing it is quick."""

from dataclasses import dataclass

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


def size_of(region: Rectangle) -> tuple[int, int]:
    """Width and height."""
    left, top, right, bottom = region
    return right - left, bottom - top


def area(region: Rectangle) -> int:
    width, height = size_of(region)
    return width * height


def slices(region: Rectangle) -> tuple[slice, slice]:
    """The rows and columns that index the region in an image."""
    left, top, right, bottom = region
    return slice(top, bottom), slice(left, right)


@dataclass(frozen=True, slots=True)
class Box:
    """An object, in pixels of the decoded image. Predictions carry a score, and whether it passed the threshold."""

    xyxy: tuple[float, float, float, float]
    label: str
    score: float | None = None
    kept: bool = True
    polygons: tuple[tuple[float, ...], ...] = ()  # x, y, x, y, …; an oriented box is one with four corners
    rle: str | None = None  # COCO's compressed run lengths, at the image's size
    crowd: bool = False  # neither found nor missed: a region of many objects, or a difficult one
    difficult: bool = False  # a crowd that is one object, so that only a box that fits it is excused

    @property
    def side(self) -> float:
        """The longer one."""
        left, top, right, bottom = self.xyxy
        return max(right - left, bottom - top)
