"""Where and when a photo or video was taken, by its tags."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from camoflow.components.imaging.images import UnreadableImage, open_image

Location = tuple[float, float]  # longitude and latitude, in GeoJSON's order

_ISO_6709 = re.compile(r"(?P<latitude>[-+]\d{1,2}(\.\d+)?)(?P<longitude>[-+]\d{1,3}(\.\d+)?)(?![\d.])")
_TIME_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T ]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?!\d)")
_FIRST_LIKELY_YEAR = 1981  # a clock that was never set says 1904, 1970 or 1980


def location_of(data: bytes) -> Location | None:
    """A photo's position. None unless the tags are whole and the receiver had a fix: a wrong one is worse."""
    tags = _exif_tags(data, IFD.GPSInfo)
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        longitude = _degrees(tags[GPS.GPSLongitude]) * {"E": 1, "W": -1}[_letter(tags[GPS.GPSLongitudeRef])]
        latitude = _degrees(tags[GPS.GPSLatitude]) * {"N": 1, "S": -1}[_letter(tags[GPS.GPSLatitudeRef])]
        is_void = _letter(tags.get(GPS.GPSStatus, "A")) == "V"
        return None if is_void else on_globe(longitude=longitude, latitude=latitude)
    return None


def location_of_video(tags: Mapping[str, str]) -> Location | None:
    """From the tags of an open `Video`. Apple has a tag of its own; Android phones and drones use `location`."""
    match = _ISO_6709.match(tags.get("com.apple.quicktime.location.ISO6709") or tags.get("location", ""))
    return on_globe(longitude=float(match["longitude"]), latitude=float(match["latitude"])) if match else None


def on_globe(*, longitude: float, latitude: float) -> Location | None:
    """None if these degrees are no place, or are the zeros that a receiver writes without a fix."""
    if abs(longitude) <= 180 and abs(latitude) <= 90 and (longitude or latitude):
        return round(longitude, 7), round(latitude, 7)
    return None


def time_of(data: bytes) -> datetime | None:
    """When a photo was taken. It has a zone only if the camera recorded one."""
    tags = _exif_tags(data, IFD.Exif)
    clock = str(tags.get(Base.DateTimeOriginal, "")).strip("\0 ").replace(":", "-", 2)
    zone = str(tags.get(Base.OffsetTimeOriginal, "")).strip("\0 ")
    return _likely_time(clock + zone) or _likely_time(clock)


def time_of_video(tags: Mapping[str, str]) -> datetime | None:
    """When a video starts. Apple's tag comes first, because it has the local zone and outlives editing."""
    return _likely_time(tags.get("com.apple.quicktime.creationdate", "")) or _likely_time(tags.get("creation_time", ""))


def time_in_name(file_name: str) -> datetime | None:
    """The time in a name such as `bridge_20260501_083000.mp4`, which is how fixed cameras often record it."""
    match = _TIME_IN_NAME.search(file_name)
    return _likely_time("{}-{}-{} {}:{}:{}".format(*match.groups())) if match else None


def _likely_time(text: str) -> datetime | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        if _FIRST_LIKELY_YEAR <= time.year < datetime.max.year:
            return time
    return None


def _exif_tags(data: bytes, group: IFD) -> Mapping[int, Any]:
    with suppress(UnreadableImage, LookupError, ZeroDivisionError), open_image(data) as image:
        # Pillow would decode all of a PNG to look for tags behind its pixels.
        if image.format != "PNG" or "exif" in image.info:
            return image.getexif().get_ifd(group)
    return {}


def _degrees(parts: Any) -> float:
    """From degrees, minutes and seconds."""
    return abs(sum(float(part) / 60**position for position, part in enumerate(parts)))


def _letter(tag: object) -> str:
    return str(tag)[:1].upper()
