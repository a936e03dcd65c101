"""YOLO text, as Ultralytics writes it: one file an image, and one object a row, in shares of the image.

A row is a class number, then a box (centre, width, height) or an outline, then keypoints if it is a pose, then
optionally a confidence, then optionally a track's id.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import (
    NORMALISED,
    BadLabel,
    Labels,
    box_around,
    is_number,
    labels_or_fault,
    numbers,
    parse_lines,
    read_label_file,
)
from camoflow.components.datasets.sample import Classes, Sample
from camoflow.components.imaging.shapes import Box

_MAX_SHARE = 2  # a box may leave its image, but a larger value is taken for pixels
_MAX_GAP_FILLED = 10_000


@dataclass(frozen=True, kw_only=True)
class RowForm:
    """What a row's length alone cannot tell."""

    keypoint_values: int = 0
    is_tracked: bool = False


_PLAIN = RowForm()


def read_yolo(files: LabelFiles) -> Iterator[Labels]:
    for folder in files.text_folders("yolo"):
        description = files.descriptions.of_folder(folder.path)
        form = _form_of(folder.rows, description.keypoint_values)
        found = [
            labels_or_fault(partial(_read_file, files.root / file, description.names, form), file)
            for file in folder.files
        ]
        unnamed = () if description.names else {int(box.label) for labels in found for box in labels.boxes}
        classes = _without_gaps(description.names or {number: str(number) for number in unnamed})
        yield from (replace(labels, classes=classes) for labels in found)


def parse_yolo(data: bytes, names: Mapping[int, str], form: RowForm = _PLAIN) -> Labels:
    """One file. With no `names`, a class is called by its number."""
    return Labels(boxes=parse_lines(data, partial(_box, names=names, form=form)), frame=NORMALISED)


def as_yolo(sample: Sample, labels: Sequence[str]) -> str:
    """A sample's boxes as rows. A class's number is its position in `labels`."""
    rows = []
    for box in sample.boxes:
        left, right = (x / sample.width for x in box.xyxy[0::2])
        top, bottom = (y / sample.height for y in box.xyxy[1::2])
        shares = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
        rows.append(f"{labels.index(box.label)} {' '.join(f'{share:.8f}' for share in shares)}\n")
    return "".join(rows)


def _read_file(file: Path, names: Mapping[int, str], form: RowForm) -> Labels:
    return parse_yolo(read_label_file(file), names, form)


def _without_gaps(names: Mapping[int, str]) -> Classes:
    """YOLO numbers its classes from 0 with none missing, so the missing ones are called by their numbers."""
    gaps = {number: str(number) for number in range(min(max(names, default=0), _MAX_GAP_FILLED))}
    return tuple(sorted({**gaps, **names}.items()))


def _form_of(rows: list[list[str]], keypoint_values: int) -> RowForm:
    numeric = [[float(word) for word in words[1:]] for words in rows if len(words) > 1 and all(map(is_number, words))]
    keypoint_values = keypoint_values or _undeclared_keypoint_values(numeric)
    # A last value of 1 may be a track's id or a point on the image's edge. In tracks, every row ends in an id.
    all_end_in_ids = bool(numeric) and all(values[-1] >= 1 and values[-1].is_integer() for values in numeric)
    are_short = all(len(values) <= 6 for values in numeric)
    is_tracked = all_end_in_ids and (are_short or any(values[-1] > 1 for values in numeric))
    return RowForm(keypoint_values=keypoint_values, is_tracked=is_tracked)


def _undeclared_keypoint_values(rows: list[list[float]]) -> int:
    """Poses show without `kpt_shape` if, in every row, a box is followed by points that each end in 0, 1 or 2."""
    longer = [values for values in rows if len(values) > 6]
    lengths = {len(values) for values in longer}
    if len(lengths) != 1:
        return 0
    points = (lengths.pop() - 4) // 3
    flags = {flag for values in longer for flag in values[6 : 4 + 3 * points : 3]}
    # An outline's point may lie at 0 or 1, but not at 2, and hardly at every third value.
    return 3 * points if flags <= {0, 1, 2} and (2 in flags or points >= 3) else 0


def _box(words: list[str], names: Mapping[int, str], form: RowForm) -> Box:
    number, *values = numbers(words)
    if number < 0 or not number.is_integer() or (names and int(number) not in names):
        expected = f"one of {sorted(names)}" if names else "a whole number"
        raise BadLabel(f"the class is {words[0]}; expected {expected}")
    label = names.get(int(number), str(int(number)))
    if len(values) < 4:
        raise BadLabel(f"expected a class and at least four numbers, but found {len(words)} values")

    shape, ending = _split_pose(values, form.keypoint_values) if form.keypoint_values else _split_shape(values, form)
    if max(shape) > _MAX_SHARE:
        raise BadLabel(f"the value {max(shape):g} looks like pixels; expected shares of the image, from 0 to 1")
    if len(shape) > 4 and max(shape) == _MAX_SHARE:
        raise BadLabel("an outline has the value 2, which looks like a keypoint's flag; give `kpt_shape` in data.yaml")
    if not _is_confidence_and_id(ending):
        found = " ".join(f"{value:g}" for value in ending)
        raise BadLabel(f"it ends in {found}; expected a confidence from 0 to 1, a track's id, or both")
    if len(shape) > 4:
        return box_around([tuple(shape)], label)
    x, y, width, height = shape
    return Box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), label)


def _split_pose(values: list[float], keypoint_values: int) -> tuple[list[float], list[float]]:
    """A row's box, and what follows its keypoints."""
    length = 4 + keypoint_values
    if len(values) != 4 and not length <= len(values) <= length + 2:
        raise BadLabel(f"expected a class, a box and {keypoint_values} keypoint values, but found {len(values) + 1}")
    return values[:4], values[length:]


def _split_shape(values: list[float], form: RowForm) -> tuple[list[float], list[float]]:
    """A row's box or outline, and what follows it. Coordinates come in pairs, so an odd value out is none."""
    last = values[-1]
    if len(values) % 2:
        return values[:-1], values[-1:]
    if len(values) > 4 and last.is_integer() and (last > 1 or form.is_tracked):
        return values[:-2], values[-2:]
    return values, []


def _is_confidence_and_id(ending: list[float]) -> bool:
    if len(ending) == 2:
        confidence, track = ending
        return 0 <= confidence <= 1 and track.is_integer()
    return all(0 <= value <= 1 or value.is_integer() for value in ending)
