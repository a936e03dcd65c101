"""A video as photos, one every so many seconds."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from camoflow.components.errors import require
from camoflow.components.imaging.images import MAX_PIXELS, UnreadableImage, encode_jpeg

DEFAULT_EVERY = 1.0
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv")
# Playlists are left out, because FFmpeg would open whatever they name.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf", "max_pixels": str(MAX_PIXELS)}
_QUALITY = 95
_ROUNDING = 5e-4  # seconds; some containers count in milliseconds
_FRAME_NAME = re.compile(r"(?P<video>.+)/(?P<seconds>\d{5,}\.\d{3})s")


def is_video_file(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def check_every(every: float | None) -> float:
    require(every is None or 0.01 <= every <= 86_400, "every", every, "a number of seconds from 0.01 to 86400")
    return every or DEFAULT_EVERY


def frames_of(file: Path, name: str, every: float) -> Iterator[tuple[str, bytes]]:
    """The first frame at or after each multiple of `every`, upright and as a JPEG, with a name that holds its time.

    A video that breaks off raises `UnreadableImage` after its good frames.
    """
    import av

    if not file.is_file():
        raise UnreadableImage("it is a broken link or not a regular file")
    try:
        with file.open("rb") as source, av.open(source, "r", options=_OPTIONS, metadata_errors="ignore") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise UnreadableImage("it holds no pictures")
            stream.thread_type = "AUTO"
            due, seconds = 0.0, None
            for seconds, frame in _timed(container.decode(stream), float(stream.guessed_rate or 25)):
                if seconds + _ROUNDING >= due:
                    due = ((seconds + _ROUNDING) // every + 1) * every
                    wide = frame.reformat(round(frame.width * (stream.sample_aspect_ratio or 1)), format="rgb24")
                    pixels = np.rot90(wide.to_ndarray(), round(frame.rotation / 90))
                    yield f"{name}/{seconds:09.3f}s", encode_jpeg(pixels, _QUALITY)
            length = float((stream.duration or 0) * (stream.time_base or 0))
            if seconds is None or seconds + float((frame.duration or 0) * (frame.time_base or 0)) < length - 1:
                raise UnreadableImage(f"it breaks off at {seconds or 0:.1f} s of {length:.1f}")
    except (av.FFmpegError, OSError) as error:
        raise UnreadableImage(f"it cannot be decoded as a video: {error.strerror}") from error


def video_and_time(name: str) -> tuple[str, float] | None:
    """What a frame's name says. None for a photo's."""
    match = _FRAME_NAME.fullmatch(name)
    return (match["video"], float(match["seconds"])) if match and is_video_file(match["video"]) else None


def _timed(frames: Iterator[Any], rate: float) -> Iterator[tuple[float, Any]]:
    """From the first frame on, as a player shows it. Cameras' clocks do not start at 0."""
    start = None
    for number, frame in enumerate(frames):
        time = number / rate if frame.time is None else frame.time
        start = time if start is None else start
        yield time - start, frame
