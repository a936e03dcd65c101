"""A video or photo with its counted items drawn on it, so that people can see what the count did."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import takewhile
from pathlib import Path

import numpy as np

from camoflow.components.counting.ledger import file_of
from camoflow.components.counting.record import Footage, Item, Rules, read_count
from camoflow.components.counting.sightings import Sighting, read_sightings, sightings_file
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import ADDED, SEAM, Canvas, Mark, colours_of
from camoflow.components.imaging.images import Pixels, decode_image, encode_jpeg, read_source
from camoflow.components.imaging.video import open_video
from camoflow.components.support.files import scratch_beside, write_whole
from camoflow.components.support.progress import track

ANNOTATED = "annotated"
_VIDEO_SIDES = (640, 1280)  # the least and the most. A small video is enlarged, so that its numbers can be read
_MAX_PHOTO_SIDE = 2048
_MAX_RATE = 30  # frames a second
_LONGEST_BRIDGE = 2.0  # seconds between two sightings, over which a box still glides from one to the other
_MILLISECOND = Fraction(1, 1000)


def annotate(folder: Path, footage: Footage, file: Path, *, start: float = 0, end: float | None = None) -> None:
    """Write a stretch of a counted video as an H.264 MP4 file that browsers play.

    Each item has a box with its id. The box is thin until the item is counted, and also if that was before `start`.
    The line and the region are drawn too, and a corner says how many items the stretch has had so far.

    Args:
        folder: The count's.
        footage: A video of that count. Its file must still be there.
        file: Where to write.
        start: Seconds into the video.
        end: Likewise; by default, the video's end.
    """
    rules = read_count(folder).rules
    write_annotated_video(folder, footage, rules, file, start=start, end=end)


def write_annotated_video(
    folder: Path, footage: Footage, rules: Rules, file: Path, *, start: float = 0, end: float | None = None
) -> None:
    """`annotate`, for a caller that has the count's rules at hand."""
    end = (footage.seconds or 0) if end is None else end
    side = int(np.clip(max(footage.width, footage.height), *_VIDEO_SIDES))
    paths = _Paths(sightings_file(folder, footage.fingerprint), footage.items, start=start, every=rules.every)
    counted_times = sorted(item.counted_at for item in footage.items if item.counted_at >= start)

    def drawn(seconds: float, pixels: Pixels) -> tuple[float, Pixels]:
        marks = [
            _mark(item, xyxy, rules, is_counted=start <= item.counted_at <= seconds + _MILLISECOND)
            for item, xyxy in paths.boxes_at(seconds)
        ]
        canvas = _draw(pixels, side, marks, rules, with_line=True)
        canvas.caption(f"{bisect_right(counted_times, seconds + _MILLISECOND)} counted")
        return seconds - start, canvas.picture

    with open_video(file_of(footage)) as video:
        frames = takewhile(lambda frame: frame[0] < end, video.frames(1 / _MAX_RATE, start))
        expected = round((end - start) * min(video.rate, _MAX_RATE))
        pictures = (drawn(seconds, pixels) for seconds, pixels in frames)
        with scratch_beside(file) as scratch:
            _encode(track(pictures, f"Drawing {footage.name}", total=expected), scratch, min(video.rate, _MAX_RATE))
            if not scratch.exists():
                raise CamoflowError(f"'{footage.path}' has no frames from {start:g} to {end:g} s.")
            scratch.replace(file)


def write_annotated_photo(footage: Footage, rules: Rules, file: Path) -> None:
    pixels = decode_image(read_source(file_of(footage)))
    marks = [_mark(item, item.xyxy, rules, is_counted=True) for item in footage.items]
    canvas = _draw(pixels, min(_MAX_PHOTO_SIDE, max(pixels.shape[:2])), marks, rules, with_line=False)
    write_whole(file, encode_jpeg(canvas.picture))


def _mark(item: Item, xyxy: tuple[float, float, float, float], rules: Rules, *, is_counted: bool) -> Mark:
    text = f"{item.id} {item.kind}" if len(rules.kinds) > 1 else str(item.id)
    return Mark(xyxy, colours_of(rules.kinds)[item.kind], text if is_counted else "", faint=not is_counted)


def _draw(pixels: Pixels, side: int, marks: Sequence[Mark], rules: Rules, *, with_line: bool) -> Canvas:
    canvas = Canvas(pixels, side)
    if rules.region:
        canvas.draw_path([*rules.region, rules.region[0]], SEAM)
    if rules.line and with_line:
        canvas.draw_path(rules.line, ADDED)
    canvas.draw_boxes(marks)
    return canvas


class _Paths:
    """Where the items are at any time. Times must come in order, as only the sightings near them are held."""

    def __init__(self, file: Path, items: Iterable[Item], *, start: float, every: float) -> None:
        if not file.is_file():
            raise CamoflowError(f"'{file}' is missing, so the items cannot be drawn. Count into another folder.")
        self._items = {item.track: item for item in items}
        self._every = every
        self._bridge = max(_LONGEST_BRIDGE, 2 * every)
        self._coming = (each for each in read_sightings(file, start - self._bridge) if each.track in self._items)
        self._next = next(self._coming, None)
        self._near: defaultdict[int, deque[Sighting]] = defaultdict(deque)

    def boxes_at(self, seconds: float) -> Iterator[tuple[Item, tuple[float, float, float, float]]]:
        now = seconds + _MILLISECOND  # the sightings' times are rounded
        while self._next and self._next.seconds <= now + self._bridge:
            self._near[self._next.track].append(self._next)
            self._next = next(self._coming, None)
        for number, sightings in list(self._near.items()):
            while len(sightings) > 1 and sightings[1].seconds <= now:
                sightings.popleft()
            latest = sightings[0]
            if latest.seconds > now:
                continue
            if len(sightings) > 1 and sightings[1].seconds - latest.seconds <= self._bridge:
                yield self._items[number], _between(latest, sightings[1], seconds)
            elif now - latest.seconds < self._every:
                yield self._items[number], latest.xyxy
            elif len(sightings) == 1:
                del self._near[number]


def _between(before: Sighting, after: Sighting, seconds: float) -> tuple[float, float, float, float]:
    share = (seconds - before.seconds) / (after.seconds - before.seconds)
    left, top, right, bottom = (old + share * (new - old) for old, new in zip(before.xyxy, after.xyxy, strict=True))
    return left, top, right, bottom


def _encode(pictures: Iterable[tuple[float, Pixels]], file: Path, rate: float) -> None:
    """Each picture comes with its time. Without any, no file is written."""
    import av

    with av.open(str(file), "w", "mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options={"preset": "veryfast"})
        stream.codec_context.time_base = _MILLISECOND
        stream.thread_type = "AUTO"
        latest = -1
        for seconds, picture in pictures:
            if latest < 0:
                stream.height, stream.width = (side + side % 2 for side in picture.shape[:2])  # as H.264 needs them
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = latest = max(round(seconds / _MILLISECOND), latest + 1)
            frame.time_base = _MILLISECOND
            container.mux(stream.encode(frame))
        if latest >= 0:
            container.mux(stream.encode())
