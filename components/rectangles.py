"""Rectangles of whole pixels."""

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


def size_of(region: Rectangle) -> tuple[int, int]:
    return region[2] - region[0], region[3] - region[1]


def area(region: Rectangle) -> int:
    width, height = size_of(region)
    return width * height


def slices(region: Rectangle) -> tuple[slice, slice]:
    return slice(region[1], region[3]), slice(region[0], region[2])
