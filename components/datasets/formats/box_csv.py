"""A table with one box a row, whose header names its columns."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from camoflow.components.datasets.formats.headers import header_names, positions_of
from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import (
    MAX_DATASET_LABEL_BYTES,
    NORMALISED,
    BadLabel,
    Labels,
    as_difficult,
    class_name,
    decode_text,
    flag,
    frame_of,
    is_number,
    labels_or_fault,
    numbers,
    read_label_file,
    rotated_box,
)
from camoflow.components.datasets.names import as_text, is_image_file, split_in_words
from camoflow.components.imaging.shapes import Box

# Each meaning's names, from the likeliest on. Case, spaces, punctuation and a unit in brackets do not count.
_COLUMNS = {
    "image": "filename file imagename imagepath imagefile filepath image img path imageid photo",
    "label": "classname labelname categoryname class label category species name classid categoryid",
    "left": "xmin x1 left xtl minx bboxxmin bboxleft bboxx x0",
    "top": "ymin y1 top ytl miny bboxymin bboxtop bboxy y0",
    "right": "xmax x2 right xbr maxx bboxxmax",
    "bottom": "ymax y2 bottom ybr maxy bboxymax",
    "centre_x": "xcenter xcentre centerx centrex cx xc",
    "centre_y": "ycenter ycentre centery centrey cy yc",
    "x": "x",
    "y": "y",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "rotation": "rotation",
    "split": "split subset set",
    "difficult": "difficult ignore",
    "crowd": "iscrowd isgroupof",
    "kept": "kept",
}
_CORNERS = ("left", "top", "right", "bottom")
_CENTRED = ("centre_x", "centre_y", "width", "height")
_BARE = ("x", "y", "width", "height")
_GEOMETRIES = (_CORNERS, ("left", "top", "width", "height"), _CENTRED, _BARE)
_HEADER_BYTES = 8192
_UNNAMED_COLUMNS = "a table whose header does not name an image and a box (filename, xmin, ymin, xmax, ymax)"


@dataclass(frozen=True, kw_only=True)
class _Header:
    line: int
    delimiter: str
    columns: dict[str, int]  # each meaning's position
    geometry: tuple[str, ...]
    length: int


@dataclass(frozen=True, kw_only=True)
class _Row:
    line: int
    cells: dict[str, str]  # by meaning
    is_too_long: bool


def read_box_csv(files: LabelFiles) -> Iterator[Labels]:
    for file in files.ending_in(".csv", ".tsv"):
        try:
            data = read_label_file(files.root / file, MAX_DATASET_LABEL_BYTES)
            # Other tables may be in any encoding, and must not stop the work.
            first_lines = data[:_HEADER_BYTES].decode("utf-8-sig", "ignore").replace("\0", "").splitlines()
            header = _find_header(first_lines)
            if header is None:
                files.formats[file] = _UNNAMED_COLUMNS if _looks_like_boxes(first_lines) else None
                continue
            if header.geometry == _BARE:
                files.remarks[file] = "x and y are taken for the top left corner; if not, call them x_center, y_center"
            yield from _read_table(decode_text(data), header, file)
        except (BadLabel, csv.Error) as error:
            raise files.refusal(file, error) from error


def _find_header(lines: list[str]) -> _Header | None:
    """Spreadsheets may put a title above it."""
    for number, line in enumerate(lines, start=1):
        for delimiter in ",;\t|":
            names = header_names(line, delimiter)
            columns = _columns(names)
            geometry = next((meanings for meanings in _GEOMETRIES if set(meanings) <= columns.keys()), None)
            if geometry and "image" in columns:
                return _Header(line=number, delimiter=delimiter, columns=columns, geometry=geometry, length=len(names))
    return None


def _columns(names: list[str]) -> dict[str, int]:
    if "x3" in names:
        return {}  # x1 to x4 are an outline's points, and no box's corners
    if "x0" in names and "x1" in names:
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    columns = positions_of(_COLUMNS, names)
    if "image" not in columns and "name" in names:
        columns["image"] = names.index("name")
        if columns["label"] == columns["image"]:
            del columns["label"]
    # Where the box does not need them, a plain width and height are the image's.
    for side in ("width", "height"):
        if side in names and (set(_CORNERS) <= columns.keys() or columns[side] != names.index(side)):
            columns.setdefault(f"image_{side}", names.index(side))
    return columns


def _looks_like_boxes(lines: list[str]) -> bool:
    """Whether a row holds an image's name and four whole numbers, or the header has a column for a whole box."""
    for line in lines[:5]:
        cells = [cell.strip('" ').lower() for cell in re.split(r"[,;\t]", line)]
        if "bbox" in cells or "region_shape_attributes" in cells:
            return True
    cells = re.split(r"[,;\t]", lines[0]) if lines else []
    return any(map(is_image_file, cells)) and sum(cell.strip().isdecimal() for cell in cells) >= 4


def _read_table(text: str, header: _Header, file: str) -> Iterator[Labels]:
    rows_by_image = defaultdict(list)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=header.delimiter, skipinitialspace=True)
    header_cells = None
    for cells in reader:
        if reader.line_num == header.line:
            header_cells = cells
        # Tables that were joined repeat their header.
        if reader.line_num < header.line or cells == header_cells:
            continue
        padded = [cell.strip() for cell in cells] + [""] * header.length
        by_meaning = {meaning: padded[position] for meaning, position in header.columns.items()}
        row = _Row(line=reader.line_num, cells=by_meaning, is_too_long=any(padded[header.length :]))
        if by_meaning["image"]:
            rows_by_image[as_text(by_meaning["image"])].append(row)
        elif any(is_number(by_meaning[meaning]) for meaning in header.geometry):
            raise BadLabel(f"line {row.line} has a box but names no image")

    found = []
    for image, rows in rows_by_image.items():
        labels = labels_or_fault(partial(_labels, rows, header), file, image)
        splits = {split_in_words(row.cells.get("split", "")) for row in rows}
        found.append(replace(labels, split=next((s for s in ("test", "validation", "train") if s in splits), None)))
    # Only the whole table tells shares of the image from pixels.
    are_shares = all(max(box.xyxy) < 1.5 for labels in found for box in labels.boxes)
    if are_shares and any(box.polygons for labels in found for box in labels.boxes):
        raise BadLabel("it has turned boxes in shares of the image; give them in pixels")
    yield from (replace(labels, frame=NORMALISED) if are_shares else labels for labels in found)


def _has_box(row: _Row, header: _Header) -> bool:
    return any(row.cells[meaning] for meaning in header.geometry)


def _labels(rows: list[_Row], header: _Header) -> Labels:
    """A row with a name and no box says that its image has none."""
    boxes = []
    frame = None
    for row in rows:
        try:
            if row.is_too_long:
                raise BadLabel("it has more cells than the header; put quotes around a value with a comma")
            frame = frame_of(row.cells.get("image_width"), row.cells.get("image_height")) or frame
            if _has_box(row, header):
                boxes.append(_box(row.cells, header.geometry))
        except BadLabel as error:
            raise BadLabel(f"line {row.line}: {error}") from error
    return Labels(boxes=tuple(boxes), frame=frame)


def _box(cells: dict[str, str], geometry: tuple[str, ...]) -> Box:
    first, second, third, fourth = (_number(cells[meaning]) for meaning in geometry)
    if geometry == _CORNERS:
        xyxy = (first, second, third, fourth)
    elif geometry == _CENTRED:
        xyxy = (first - third / 2, second - fourth / 2, first + third / 2, second + fourth / 2)
    else:
        xyxy = (first, second, first + third, second + fourth)
    box = rotated_box(Box(xyxy, class_name(cells.get("label"))), _number(cells.get("rotation") or "0"))
    # Open Images writes -1 where it does not know.
    is_crowd = cells.get("crowd") != "-1" and flag(cells.get("crowd"))
    box = replace(box, crowd=is_crowd, kept=flag(cells.get("kept") or True))
    return as_difficult(box) if flag(cells.get("difficult")) else box


def _number(cell: str) -> float:
    """Many spreadsheets write a decimal comma."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
        raise BadLabel(f"the comma in {cell} may mark thousands or decimals; write it without, or with a point")
    return numbers([cell.replace(",", ".")])[0]
