"""A video as photos, one every so many seconds."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from camoflow.components.errors import require
from camoflow.components.imaging.bit_depth import hdr_to_srgb
from camoflow.components.imaging.images import MAX_PIXELS, Pixels, UnreadableImage, encode_jpeg

DEFAULT_EVERY = 1.0
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv")
HDR = "hdr"
# Playlists are left out, because FFmpeg would open whatever they name.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf", "max_pixels": str(MAX_PIXELS)}
_QUALITY = 95
_ROUNDING = 5e-4  # seconds; some containers count in milliseconds
_REORDERING = 0.5  # seconds by which frames may come out of order within one clip
_GAP = 1.0  # seconds without a frame that are worth a note
_SEEK_MARGIN = 1.0  # seconds; the frames just after a key frame may depend on earlier ones
_MAX_FAILED_READS = 100
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}  # by their numbers in ITU-T H.273
_FRAME_NAME = re.compile(r"(?P<video>.+)/(?P<seconds>\d{5,}\.\d{3})s")


def is_video_file(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def check_every(every: float | None) -> float:
    """The seconds between frames that the setting means."""
    require(every is None or 0.01 <= every <= 86_400, "every", every, "a number of seconds from 0.01 to 86400")
    return every or DEFAULT_EVERY


def frames_of(file: Path, name: str, every: float, notes: dict[str, str] | None = None) -> Iterator[tuple[str, bytes]]:
    """The first frame at or after each multiple of `every` seconds.

    Args:
        file: The video.
        name: What the frames' names start with.
        every: Seconds between frames.
        notes: Receives what was noticed, by fault: HDR colours, joined clips and gaps.

    Yields:
        A name that holds the frame's time, and the upright frame as a JPEG.

    Raises:
        UnreadableImage: After all of its good frames, if the video is damaged or breaks off.
    """
    with open_video(file, notes) as video:
        for seconds, pixels in video.frames(every):
            yield f"{name}/{seconds:09.3f}s", encode_jpeg(pixels, _QUALITY)
        video.require_whole()


@contextmanager
def open_video(file: Path, notes: dict[str, str] | None = None) -> Iterator["Video"]:
    """Raises `UnreadableImage` if the file is no video. `notes` is as for `frames_of`."""
    import av

    if not file.is_file():
        raise UnreadableImage("it is a broken link or not a regular file")
    with ExitStack() as opened:
        with _as_unreadable():
            source = opened.enter_context(file.open("rb"))
            container = opened.enter_context(av.open(source, "r", options=_OPTIONS))
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.cctx is None:
            raise UnreadableImage("it holds no pictures")
        stream.cctx.thread_type = "AUTO"
        yield Video(container, stream, {} if notes is None else notes)


@contextmanager
def _as_unreadable() -> Iterator[None]:
    """Goes around reading alone, so that a full disk elsewhere is never taken for a damaged video."""
    import av

    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UnreadableImage(f"it cannot be decoded as a video: {error.strerror}") from error


def video_and_time(name: str) -> tuple[str, float] | None:
    """What a frame's name says. None for a photo's."""
    match = _FRAME_NAME.fullmatch(name)
    return (match["video"], float(match["seconds"])) if match and is_video_file(match["video"]) else None


class Video:
    """A video as a player shows it: from time 0, past damage, and on through clips that were joined."""

    def __init__(self, container: Any, stream: Any, notes: dict[str, str]) -> None:
        from av.video.reformatter import VideoReformatter

        self.container = container
        self.stream = stream
        self.notes = notes
        self.seconds: float | None = None  # of the latest frame
        self.ends_at = 0.0  # when that frame does
        self.damaged_at: list[float] = []
        self._converter = VideoReformatter()  # one for all frames, because setting it up takes longer than a frame

    @property
    def tags(self) -> dict[str, str]:
        return {**self.stream.metadata, **self.container.metadata}

    @property
    def rate(self) -> float:
        """Frames a second."""
        return float(self.stream.guessed_rate or 25)

    @property
    def stated_length(self) -> float:
        """In seconds, by the header. It is 0 if the header does not say."""
        return float((self.stream.duration or 0) * (self.stream.time_base or 0))

    def frames(self, every: float, start: float = 0.0) -> Iterator[tuple[float, Pixels]]:
        """The time and pixels of the first frame from `start` on, and of the first in each later `every` seconds.

        The frames between those are decoded, as the next ones depend on them, but not converted to RGB.
        """
        due = start
        with _as_unreadable():
            for seconds, frame in self._timed_frames(start):
                if seconds + _ROUNDING >= due:
                    due = ((seconds + _ROUNDING) // every + 1) * every
                    yield seconds, self._pixels_of(frame)

    def _timed_frames(self, start: float) -> Iterator[tuple[float, Any]]:
        """Each frame that decodes, with its time in seconds. Some of those before `start` may be left out."""
        rate = self.rate
        clip_start = previous = offset = 0.0  # by the camera's clock, which does not start at 0
        for number, frame in enumerate(self._decoded_near(start)):
            clock = number / rate if frame.time is None else frame.time
            if self.seconds is None:
                clip_start = offset = clock
            elif clock < previous and (clock <= clip_start or clock < previous - _REORDERING):
                clip_start, offset = clock, clock - (self.seconds + 1 / rate)
                detail = f"its clock starts again at {clock - offset:.1f} s, as in joined clips; the times run on"
                self.notes.setdefault("joined_clips", detail)
            elif previous - offset >= start and clock - previous > self._longest_step(rate):
                detail = f"it has no frames from {self.seconds:.1f} to {clock - offset:.1f} s"
                self.notes.setdefault("video_gap", detail)
            previous = clock
            self.seconds = seconds = clock - offset
            self.ends_at = seconds + float((frame.duration or 0) * (frame.time_base or 0))
            yield seconds, frame

    def _pixels_of(self, frame: Any) -> Pixels:
        """Upright sRGB, with square pixels."""
        width = round(frame.width * (self.stream.sample_aspect_ratio or 1))
        transfer = _HDR_TRANSFERS.get(frame.color_trc)
        pixels: Pixels
        if transfer:
            self.notes[HDR] = f"it is HDR video ({transfer}); its colours were tone-mapped to sRGB"
            deep = self._converter.reformat(frame, width, format="rgb48le").to_ndarray()
            pixels = hdr_to_srgb(np.asarray(deep, np.uint16), is_hlg=transfer == "HLG")
        else:
            pixels = self._converter.reformat(frame, width, format="rgb24").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    def require_whole(self) -> None:
        """After the last frame: raise `UnreadableImage` if the video is damaged or breaks off."""
        length = self.stated_length
        # A header's length means nothing for joined clips.
        ends_early = self.ends_at < length - 1 and "joined_clips" not in self.notes
        if self.seconds is None or ends_early:
            raise UnreadableImage(f"it breaks off at {self.seconds or 0:.1f} s of {length:.1f}")
        if self.damaged_at:
            raise UnreadableImage(
                f"{len(self.damaged_at)} of its packets are damaged, the first near {self.damaged_at[0]:.1f} s; "
                "the frames that could be decoded were read"
            )

    def _longest_step(self, rate: float) -> float:
        """From the latest frame to the next, if none is missing. Phones vary their rate, but MPEG streams do not."""
        duration = max(self.ends_at - (self.seconds or 0), 1 / rate)
        return 1.75 * duration if self.container.format.name.startswith("mpeg") else duration + _GAP

    def _decoded_near(self, start: float) -> Iterator[Any]:
        """The first frame, which sets the clock, and then the rest from a key frame before `start`."""
        frames = self._decoded()
        first = next(frames, None)
        if first is None:
            return
        yield first
        # Only MP4 and QuickTime files are sure to have an index, and a clock that never starts again.
        if start > _SEEK_MARGIN and self.container.format.name.startswith("mov"):
            clock = first.time + start - _SEEK_MARGIN
            self.container.seek(int(clock / self.stream.time_base), stream=self.stream)
            frames = (frame for frame in self._decoded() if frame.time > first.time)
        yield from frames

    def _decoded(self) -> Iterator[Any]:
        import av

        for packet in self._packets():
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged_at.append(self.seconds or 0)
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self.damaged_at.append(self.seconds or 0)
                yield frame

    def _packets(self) -> Iterator[Any]:
        import av

        for _ in range(_MAX_FAILED_READS):
            try:
                yield from self.container.demux(self.stream)
                return
            except av.FFmpegError:
                self.damaged_at.append(self.seconds or 0)
        yield None  # makes the decoder give up the frames that it still holds
