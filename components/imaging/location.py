"""Where a photo was taken, by its GPS tags."""

from contextlib import suppress
from typing import Any

from PIL.ExifTags import GPS, IFD

from camoflow.components.imaging.images import UnreadableImage, open_image

Location = tuple[float, float]  # longitude and latitude, in GeoJSON's order


def location_of(data: bytes) -> Location | None:
    """None unless the tags are whole and the receiver had a fix. A wrong position is worse than none."""
    with suppress(UnreadableImage, KeyError, TypeError, ZeroDivisionError), open_image(data) as image:
        # Pillow would decode all of a PNG to look for tags behind its pixels.
        if image.format == "PNG" and "exif" not in image.info:
            return None
        tags = image.getexif().get_ifd(IFD.GPSInfo)
        longitude = _degrees(tags[GPS.GPSLongitude]) * {"E": 1, "W": -1}[_letter(tags[GPS.GPSLongitudeRef])]
        latitude = _degrees(tags[GPS.GPSLatitude]) * {"N": 1, "S": -1}[_letter(tags[GPS.GPSLatitudeRef])]
        # Without a fix, a receiver says "void" or writes zeros.
        is_void = _letter(tags.get(GPS.GPSStatus, "A")) == "V" or longitude == latitude == 0
        if not is_void and abs(longitude) <= 180 and abs(latitude) <= 90:
            return round(longitude, 7), round(latitude, 7)
    return None


def _degrees(parts: Any) -> float:
    """From degrees, minutes and seconds."""
    return abs(sum(float(part) / 60**position for position, part in enumerate(parts)))


def _letter(tag: object) -> str:
    return str(tag)[:1].upper()
