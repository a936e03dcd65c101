"""A count as spreadsheets and maps. All are made again from the record whenever it changes."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from camoflow.components.counting.geometry import directions_of
from camoflow.components.counting.record import Count, Footage, Item, Rules
from camoflow.components.support.files import as_csv, write_whole

TABLES = ("items.csv", "summary.csv", "hourly.csv", "items.geojson", "summary.geojson")
HOUR = 3600

Row = dict[str, object]
_ITEM_COLUMNS = (
    "id", "kind", "file", "camera", "time", "first_seen", "last_seen", "counted_at", "direction", "confidence",
    "latitude", "longitude", "left", "top", "right", "bottom", "thumbnail",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class _Stretch:
    """A photo, or the part of a video that lies within one hour."""

    footage: Footage
    start: float  # seconds into the video
    seconds: float | None
    items: Sequence[Item]


def write_tables(count: Count, folder: Path) -> None:
    """A map is written only if some footage has a position, and `hourly.csv` only if some is video."""
    footage = sorted(count.footage, key=lambda each: each.name)
    stretches = [stretch for each in footage for stretch in _stretches_of(each)]
    items = [_item_row(item, each) for each in footage for item in each.items]
    summary = [_summary_row(stretch, count.rules) for stretch in stretches]
    hourly = _hourly_rows(stretches, count.rules)

    write_whole(folder / "items.csv", as_csv(items).encode() if items else ",".join(_ITEM_COLUMNS).encode() + b"\r\n")
    write_whole(folder / "summary.csv", as_csv(summary).encode())
    if hourly:
        write_whole(folder / "hourly.csv", as_csv(hourly).encode())
    if any(each.location for each in footage):
        write_whole(folder / "items.geojson", _as_geojson(items))
        write_whole(folder / "summary.geojson", _as_geojson(summary))


def by_kind(items: Iterable[Item], rules: Rules) -> dict[str, int]:
    counts = Counter(item.kind for item in items)
    return {kind: counts[kind] for kind in rules.kinds}


def by_direction(items: Iterable[Item], rules: Rules) -> dict[str, int]:
    """Empty without a line."""
    counts = Counter(item.direction for item in items)
    return {direction: counts[direction] for direction in sorted(directions_of(rules.line))} if rules.line else {}


def per_hour(items: int, seconds: float) -> float:
    return round(items * HOUR / seconds, 1)


def _stretches_of(footage: Footage) -> Iterator[_Stretch]:
    """A video is cut on the clock's hours. If its time is unknown, hours count from its start."""
    if footage.seconds is None:
        yield _Stretch(footage=footage, start=0.0, seconds=None, items=footage.items)
        return
    past_the_hour = (footage.taken_at - _on_the_hour(footage.taken_at)).total_seconds() if footage.taken_at else 0.0
    items_by_hour = defaultdict(list)
    for item in footage.items:
        items_by_hour[int((past_the_hour + item.counted_at) // HOUR)].append(item)
    for hour in range(math.ceil((past_the_hour + footage.seconds) / HOUR)):
        start = max(hour * HOUR - past_the_hour, 0.0)
        end = min((hour + 1) * HOUR - past_the_hour, footage.seconds)
        yield _Stretch(footage=footage, start=start, seconds=end - start, items=items_by_hour[hour])


def _item_row(item: Item, footage: Footage) -> Row:
    left, top, right, bottom = item.xyxy
    values = vars(item) | _when_and_where(footage, item.counted_at)
    values |= {"left": left, "top": top, "right": right, "bottom": bottom}
    return {column: values[column] for column in _ITEM_COLUMNS}


def _summary_row(stretch: _Stretch, rules: Rules) -> Row:
    """Each count has a column of its own, so that a spreadsheet can sum it."""
    return {
        **_when_and_where(stretch.footage, stretch.start),
        "from_second": None if stretch.seconds is None else round(stretch.start, 3),
        "seconds": stretch.seconds and round(stretch.seconds, 3),
        "items": len(stretch.items),
        **{f"items_{kind}": items for kind, items in by_kind(stretch.items, rules).items()},
        **{f"going_{direction}": items for direction, items in by_direction(stretch.items, rules).items()},
    }


def _hourly_rows(stretches: Sequence[_Stretch], rules: Rules) -> list[Row]:
    """A camera's videos of the same hour are put together. Those without a time cannot be, and stand alone."""
    by_hour = defaultdict(list)
    for stretch in stretches:
        footage = stretch.footage
        if stretch.seconds and footage.taken_at:
            hour = _on_the_hour(footage.taken_at + timedelta(seconds=stretch.start))
            by_hour[footage.camera or "", hour.isoformat(), "", 0].append(stretch)
        elif stretch.seconds:
            by_hour[footage.camera or "", "", footage.name, round(stretch.start / HOUR)].append(stretch)
    rows: list[Row] = []
    for (camera, time, file, hour_of_file), alike in sorted(by_hour.items()):
        seconds = sum(stretch.seconds or 0 for stretch in alike)
        for kind, items in by_kind((item for stretch in alike for item in stretch.items), rules).items():
            hour_in_words = time or f"hour {hour_of_file + 1} of {file}"
            rates = {"items": items, "seconds": round(seconds, 3), "items_per_hour": per_hour(items, seconds)}
            rows.append({"camera": camera, "hour": hour_in_words, "kind": kind, **rates})
    return rows


def _when_and_where(footage: Footage, seconds: float) -> Row:
    time = footage.taken_at and (footage.taken_at + timedelta(seconds=seconds)).isoformat(timespec="seconds")
    longitude, latitude = footage.location or (None, None)
    return {"file": footage.name, "camera": footage.camera, "time": time, "latitude": latitude, "longitude": longitude}


def _on_the_hour(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def _as_geojson(rows: Sequence[Row]) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
            "properties": row,
        }
        for row in rows
        if row["latitude"] is not None
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
