"""What a count found, as `count.json` in its folder keeps it. Tables, totals and the page are all made from this."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.location import Location
from camoflow.components.support.files import write_whole

RECORD = "count.json"
FORMAT = 1

Point = tuple[float, float]  # x and y, in a frame's pixels


@dataclass(frozen=True, kw_only=True)
class Item:
    """One counted thing. Its times are seconds into its video, and 0 in a photo."""

    id: int  # unique in the count
    kind: str
    confidence: float
    first_seen: float
    last_seen: float
    counted_at: float  # the one moment that it belongs to: when it crossed the line, or else came into view
    xyxy: tuple[float, float, float, float]  # where it was then
    thumbnail: str  # a JPEG's path, relative to the count's folder
    direction: str | None = None  # in which it crossed the line
    track: int = 0  # its number within its footage, under which a video's sightings are kept


@dataclass(frozen=True, kw_only=True)
class Footage:
    """One photo or video, and the items in it."""

    name: str  # its path, relative to the folder that was counted
    path: str  # where the file was, in full
    fingerprint: str  # changes if the file does
    model: str  # the detector that counted it
    seconds: float | None  # a video's length; None for a photo
    width: int
    height: int
    taken_at: datetime | None  # when a video starts; without a zone if the camera recorded none
    location: Location | None
    camera: str | None  # its name in the table of cameras
    items: tuple[Item, ...]
    stamp: str = ""  # the file's size and time of change. While these stay, it need not be read again
    model_key: str = ""  # tells detectors apart, whatever they are called
    recorded_at: datetime | None = None  # the file's own time, before the table of cameras had its say
    damage: str | None = None  # why a video was read only in part

    @property
    def is_video(self) -> bool:
        return self.seconds is not None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What counts as an item."""

    kinds: tuple[str, ...]
    every: float  # seconds between the frames that are looked at
    thresholds: dict[str, float] | None = None  # by kind, if they replace the detector's own
    line: tuple[Point, Point] | None = None  # in a video, only what crosses it counts
    region: tuple[Point, ...] | None = None  # an outline; what stays outside it does not count


@dataclass(frozen=True, kw_only=True)
class Count:
    rules: Rules
    footage: tuple[Footage, ...]
    unread: dict[str, str]  # why, by the name of each file that was left out or read only in part
    next_id: int = 1  # no id is given twice, even after its file has changed and been counted again

    @property
    def items(self) -> list[Item]:
        return [item for footage in self.footage for item in footage.items]


def write_count(count: Count, folder: Path) -> None:
    record = {"format": FORMAT, **asdict(count)}
    write_whole(folder / RECORD, json.dumps(record, default=datetime.isoformat).encode())


def read_count(folder: Path) -> Count:
    """The count that `camoflow count` wrote to `folder`."""
    file = folder / RECORD
    if not file.is_file():
        raise CamoflowError(f"'{folder}' holds no {RECORD}. Expected the --out folder of `camoflow count`.")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise CamoflowError(f"'{file}' has format {record['format']}, from a newer camoflow. Upgrade to use it.")
        return Count(
            rules=Rules(**_with_tuples(record["rules"])),
            footage=tuple(footage_from(stored) for stored in record["footage"]),
            unread=record["unread"],
            next_id=record["next_id"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise CamoflowError(f"'{file}' is damaged ({error}). Count again, into another folder.") from error


def footage_from(stored: dict[str, Any]) -> Footage:
    """A `Footage` that has been through JSON."""
    items = tuple(map(item_from, stored["items"]))
    times = {name: stored[name] and datetime.fromisoformat(stored[name]) for name in ("taken_at", "recorded_at")}
    return Footage(**_with_tuples(stored) | {"items": items, **times})


def item_from(stored: dict[str, Any]) -> Item:
    """An `Item` that has been through JSON."""
    return Item(**_with_tuples(stored))


def _with_tuples(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {name: _with_tuples(value) for name, value in stored.items()}
    return tuple(map(_with_tuples, stored)) if isinstance(stored, list) else stored
