"""DOTA text: one file an image. A row is four corners in pixels, a class, and optionally a difficulty."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import (
    BadLabel,
    Labels,
    as_difficult,
    box_around,
    is_number,
    labels_or_fault,
    numbers,
    parse_lines,
    read_label_file,
)
from camoflow.components.imaging.shapes import Box

_HEADERS = ("imagesource:", "gsd:")


def read_dota(files: LabelFiles) -> Iterator[Labels]:
    for folder in files.text_folders("dota"):
        for file in folder.files:
            yield labels_or_fault(partial(_read_file, files.root / file), file)


def parse_dota(data: bytes) -> Labels:
    return Labels(boxes=parse_lines(data, _box))


def _read_file(file: Path) -> Labels:
    return parse_dota(read_label_file(file))


def _box(words: list[str]) -> Box | None:
    if words[0].lower().startswith(_HEADERS):
        return None
    if len(words) < 9:
        raise BadLabel(f"expected eight coordinates and a class, but found {len(words)} values")
    name = words[8:]
    # After the class comes a whole number for the difficulty, or a detector's confidence.
    ending = name.pop() if len(name) > 1 and (name[-1].isdecimal() or _is_confidence(name[-1])) else "0"
    if len(name) > 1 and all(map(is_number, name)):
        raise BadLabel(f"expected a class after eight coordinates, but found the numbers {' '.join(name):.40}")
    box = box_around([numbers(words[:8])], " ".join(name))
    return as_difficult(box) if ending in ("1", "2") else box


def _is_confidence(word: str) -> bool:
    return is_number(word) and 0 <= float(word) <= 1
