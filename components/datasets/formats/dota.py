"""DOTA text: four corners in pixels, a class, and optionally a difficulty."""

from camoflow.components.datasets.formats.labels import BadLabel, Labels, box_around, numbers, parse_lines
from camoflow.components.imaging.shapes import Box

_HEADERS = ("imagesource:", "gsd:")


def parse_dota(data: bytes) -> Labels:
    return Labels(parse_lines(data, _box))


def _box(words: list[str]) -> Box | None:
    if words[0].lower().startswith(_HEADERS):
        return None
    if len(words) < 9:
        raise BadLabel(f"expected eight coordinates and a class, but found {len(words)} values")
    name = words[8:-1] if len(words) > 9 and words[-1].isdigit() else words[8:]
    return box_around([numbers(words[:8])], " ".join(name))
