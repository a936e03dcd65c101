"""The small picture that shows what was counted."""

from pathlib import Path

from camoflow.components.counting.track import centre_of
from camoflow.components.imaging.images import Pixels, encode_jpeg, resize
from camoflow.components.imaging.shapes import Box

THUMBNAILS = "thumbnails"
_SIDE = 128
_CONTEXT = 1.6  # times the box's longer side
_MIN_CROP = 48  # pixels; a tiny item is recognised by its surroundings


def thumbnail_of(frame: Pixels, box: Box) -> bytes:
    """A JPEG of the square around a box, moved to lie within the frame."""
    height, width = frame.shape[:2]
    side = max(round(_CONTEXT * box.side), _MIN_CROP)
    x, y = centre_of(box)
    left = max(0, min(round(x - side / 2), width - side))
    top = max(0, min(round(y - side / 2), height - side))
    crop = frame[top : top + side, left : left + side]
    scale = _SIDE / max(crop.shape[:2])
    return encode_jpeg(resize(crop, max(1, round(crop.shape[1] * scale)), max(1, round(crop.shape[0] * scale))))


def thumbnails_folder(folder: Path, fingerprint: str) -> Path:
    """Where the count in `folder` keeps the thumbnails of one photo or video."""
    return folder / THUMBNAILS / fingerprint


def save_thumbnail(jpeg: bytes, folder: Path, fingerprint: str, track: int) -> str:
    """Gives its path relative to the count's `folder`. Nothing refers to it until its footage is counted."""
    file = thumbnails_folder(folder, fingerprint) / f"{track}.jpg"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(jpeg)
    return file.relative_to(folder).as_posix()
