"""A small table that says where each camera stands and what its clock means, for footage that does not."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from camoflow.components.counting.files import FootageFile
from camoflow.components.counting.record import Footage
from camoflow.components.datasets.formats.headers import header_names, positions_of
from camoflow.components.datasets.formats.labels import BadLabel, decode_text
from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.location import Location, on_globe

# Each meaning's names. Case, spaces, punctuation and a unit in brackets do not count.
_COLUMNS = {
    "camera": "camera cameraname cameraid name site station",
    "files": "files file filename folder path video",
    "latitude": "latitude lat",
    "longitude": "longitude lon long lng",
    "timezone": "timezone zone tz utcoffset",
    "start": "start starttime time datetime takenat",
}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Camera:
    """One row of the table."""

    line: int
    name: str | None
    files: str  # a folder, a file or a pattern
    location: Location | None
    zone: tzinfo | None
    start: datetime | None

    def has_taken(self, footage: Footage | FootageFile) -> bool:
        """Whether `files` names this footage, by any run of the folders and file name in its path."""
        wanted = PurePosixPath(self.files.lower()).parts
        parts = PurePosixPath(footage.name.lower()).parts
        # The counted folder may itself be the camera's.
        parts = (*(part.lower() for part in Path(footage.path).parts[-len(parts) - 1 : -len(parts)]), *parts)
        for candidate in (parts, (*parts[:-1], PurePosixPath(parts[-1]).stem)):
            for start in range(len(candidate) - len(wanted) + 1):
                pairs = zip(candidate[start:], wanted, strict=False)
                if all(part == pattern or fnmatchcase(part, pattern) for part, pattern in pairs):
                    return True
        return False


def read_cameras(file: Path) -> list[Camera]:
    """The rows of a CSV file. docs/counting.md describes its columns."""
    if not file.is_file():
        raise CamoflowError(f"--cameras got '{file}', which is not a file. Expected a CSV table of cameras.")
    try:
        return _cameras_in(decode_text(file.read_bytes()))
    except (BadLabel, csv.Error) as error:
        raise CamoflowError(f"The table of cameras '{file}' cannot be used: {error}.") from error


def check_cameras(cameras: Sequence[Camera], counted: Sequence[Footage], files: Sequence[FootageFile]) -> list[Finding]:
    """A finding for each row that names no footage, and each file that no row names.

    Refuses a row that gives several videos the same start, as their hours would be wrong.
    """
    if not cameras:
        return []
    by_name: dict[str, Footage | FootageFile] = {footage.name: footage for footage in counted}
    by_name |= {file.name: file for file in files}
    findings = []
    unnamed = {file.name for file in files}
    for camera in cameras:
        taken = [each for each in by_name.values() if camera.has_taken(each)]
        unnamed -= {each.name for each in taken}
        videos = [each.name for each in taken if each.is_video]
        if camera.start and len(videos) > 1:
            raise CamoflowError(
                f"Line {camera.line} of the table of cameras gives one start to both '{videos[0]}' and '{videos[1]}'. "
                "Give each video a row of its own, with its name under `files`."
            )
        if not taken:
            detail = f"line {camera.line} of the table of cameras names it, but there is no such footage"
            findings.append(Finding(camera.files, "marked", "unused_camera", detail))
    findings += [
        Finding(name, "marked", "no_camera", "the table of cameras has no row for it") for name in sorted(unnamed)
    ]
    return findings


def _camera_of(footage: Footage, cameras: Sequence[Camera]) -> Camera | None:
    """What the table says of some footage. If several rows name it, each cell comes from the last that has it."""
    merged = None
    for camera in cameras:
        if camera.has_taken(footage):
            given = {column: value for column, value in vars(camera).items() if value is not None}
            merged = replace(merged or camera, **given)
    return merged


def as_taken_by(footage: Footage, cameras: Sequence[Camera]) -> Footage:
    """The footage with what the table says of it, which overrules what its file says."""
    camera = _camera_of(footage, cameras)
    if camera is None:
        return footage
    time = camera.start or footage.recorded_at
    if time and camera.zone:
        local = time.astimezone(camera.zone) if time.tzinfo else time.replace(tzinfo=camera.zone)
        time = datetime.fromisoformat(local.isoformat())  # with a plain offset, as the record keeps it
    return replace(footage, camera=camera.name, taken_at=time, location=camera.location or footage.location)


def _cameras_in(text: str) -> list[Camera]:
    header_line, delimiter, columns = _find_header(text.splitlines())
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    cameras = []
    for cells in reader:
        if reader.line_num == header_line:
            header = cells
        # Tables that were joined repeat their header.
        if reader.line_num < header_line or cells == header or not "".join(cells).strip():
            continue
        try:
            if "".join(cells[len(header) :]).strip():
                raise BadLabel("it has more cells than the header; put quotes around a value with a comma")
            padded = [" ".join(cell.split()) for cell in cells] + [""] * len(header)
            cameras.append(
                _camera({meaning: padded[position] for meaning, position in columns.items()}, reader.line_num)
            )
        except BadLabel as error:
            raise BadLabel(f"line {reader.line_num}: {error}") from error
    if not cameras:
        raise BadLabel("it has no rows below its header")
    _refuse_contradictions(cameras)
    return cameras


def _refuse_contradictions(cameras: Sequence[Camera]) -> None:
    first_rows: dict[str, Camera] = {}
    for camera in cameras:
        first = first_rows.setdefault(camera.files.lower(), camera)
        if replace(camera, line=first.line) != first:
            raise BadLabel(f"lines {first.line} and {camera.line} both name '{camera.files}', and differ; keep one")


def _find_header(lines: Sequence[str]) -> tuple[int, str, dict[str, int]]:
    """Its line's number, the delimiter, and each meaning's position. Spreadsheets may put a title above it."""
    for number, line in enumerate(lines, start=1):
        for delimiter in ",;\t|":
            names = header_names(line, delimiter)
            columns = positions_of(_COLUMNS, names)
            if len(columns) >= 2 and columns.keys() & {"camera", "files"}:
                return number, delimiter, columns
    raise BadLabel(
        "expected a header with `camera` or `files`, and some of `latitude`, `longitude`, `timezone`, `start`"
    )


def _camera(cells: dict[str, str], line: int) -> Camera:
    name = as_text(cells.get("camera", ""))
    files = as_text(cells.get("files", "")).replace("\\", "/").strip("/") or name
    if not files:
        raise BadLabel("it names neither a camera nor files")
    return Camera(
        line=line,
        name=name or None,
        files=files,
        location=_location(cells.get("latitude", ""), cells.get("longitude", "")),
        zone=_zone(cells["timezone"]) if cells.get("timezone") else None,
        start=_start(cells["start"]) if cells.get("start") else None,
    )


def _location(latitude: str, longitude: str) -> Location | None:
    if not (latitude or longitude):
        return None
    try:
        location = on_globe(longitude=_degrees(longitude), latitude=_degrees(latitude))
    except ValueError:
        location = None
    if location is None:
        raise BadLabel(
            f"latitude '{latitude}' and longitude '{longitude}' are no place; "
            "expected decimal degrees, such as -6.1754 and 106.8272"
        )
    return location


def _degrees(cell: str) -> float:
    """Many spreadsheets write a decimal comma, and web pages a typographic minus."""
    return float(cell.replace(",", ".").replace("−", "-").removesuffix("°"))


def _zone(cell: str) -> tzinfo:
    if match := _OFFSET.fullmatch(cell):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(offset if match["sign"] == "+" else -offset)
    try:
        return ZoneInfo(cell)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadLabel(f"'{cell}' is no time zone; expected a name such as Asia/Jakarta, or UTC+7") from None


def _start(cell: str) -> datetime:
    try:
        return datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        raise BadLabel(f"the start is '{cell}'; expected the year first, such as 2026-05-01 08:30:00") from None
