"""From photos and videos to their records."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from camoflow.components.counting.files import FootageFile, stamp_of
from camoflow.components.counting.finder import Finder
from camoflow.components.counting.geometry import OutsideFrame, is_within, require_within_frame
from camoflow.components.counting.record import Footage, Item, Rules
from camoflow.components.counting.thumbnails import save_thumbnail, thumbnail_of
from camoflow.components.counting.track import centre_of
from camoflow.components.counting.video_count import VideoCount
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image, read_source
from camoflow.components.imaging.location import (
    Location,
    location_of,
    location_of_video,
    time_in_name,
    time_of,
    time_of_video,
)
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.video import open_video
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads

_STILL_CHANGING = "it changed while it was read, as a file does that is being copied; the next run counts it"


@dataclass(frozen=True, kw_only=True)
class _Photo:
    file: FootageFile
    fingerprint: str
    pixels: Pixels
    time: datetime | None
    location: Location | None


@dataclass(frozen=True, kw_only=True)
class FootageCounter:
    """Counts files into `folder`. The items' ids are left for the ledger to give."""

    folder: Path
    rules: Rules
    finder: Finder
    set_aside: Callable[[FootageFile, str, str], None]  # takes a fault's code, and its detail

    def count(self, files: Mapping[str, FootageFile]) -> Iterator[Footage]:
        """The photos and then the videos, given by their fingerprints. One that cannot be counted is set aside."""
        photos = [(fingerprint, file) for fingerprint, file in files.items() if not file.is_video]
        if photos:
            decoded = filter(None, in_threads(lambda photo: self._attempt(self._decode, *photo), photos))
            for photo, boxes in track(self.finder.boxes_in(decoded), "Counting photos", total=len(photos)):
                yield self._photo_footage(photo, boxes)
        videos = [(fingerprint, file) for fingerprint, file in files.items() if file.is_video]
        for fingerprint, file in track(videos, "Videos") if len(videos) > 1 else videos:
            if footage := self._attempt(self._video_footage, fingerprint, file):
                yield footage

    def _attempt[Result](
        self, read: Callable[[str, FootageFile], Result], fingerprint: str, file: FootageFile
    ) -> Result | None:
        try:
            result = read(fingerprint, file)
        except UnreadableImage as error:
            self.set_aside(file, "undecodable", str(error))
        except OutsideFrame as error:
            self.set_aside(file, "outside_frame", str(error))
        else:
            if stamp_of(file.path) == file.stamp:
                return result
            self.set_aside(file, "still_changing", _STILL_CHANGING)
        return None

    def _decode(self, fingerprint: str, file: FootageFile) -> _Photo:
        data = read_source(file.path)
        pixels = decode_image(data)
        require_within_frame(self.rules, pixels.shape[1], pixels.shape[0], is_video=False)
        return _Photo(file=file, fingerprint=fingerprint, pixels=pixels, time=time_of(data), location=location_of(data))

    def _photo_footage(self, photo: _Photo, boxes: tuple[Box, ...]) -> Footage:
        counted = [box for box in boxes if box.kept and is_within(centre_of(box), self.rules.region)]
        items = [
            Item(
                id=0,
                kind=box.label,
                confidence=1.0 if box.score is None else box.score,
                first_seen=0.0,
                last_seen=0.0,
                counted_at=0.0,
                xyxy=box.xyxy,
                thumbnail=save_thumbnail(thumbnail_of(photo.pixels, box), self.folder, photo.fingerprint, number),
                track=number,
            )
            for number, box in enumerate(counted, start=1)
        ]
        height, width = photo.pixels.shape[:2]
        return Footage(
            **self._origin(photo.fingerprint, photo.file, photo.time),
            location=photo.location,
            seconds=None,
            width=width,
            height=height,
            items=tuple(items),
        )

    def _video_footage(self, fingerprint: str, file: FootageFile) -> Footage:
        with open_video(file.path) as video:
            tags = video.tags
            counted = VideoCount(video, fingerprint, self.folder, self.rules, self.finder).run(file.name)
        return Footage(
            **self._origin(fingerprint, file, time_of_video(tags)),
            location=location_of_video(tags),
            seconds=counted.seconds,
            width=counted.width,
            height=counted.height,
            items=tuple(counted.items),
            damage=counted.damage,
        )

    def _origin(self, fingerprint: str, file: FootageFile, time: datetime | None) -> dict[str, Any]:
        """The fields of `Footage` that say which file it is, and what counted it."""
        time = time or time_in_name(file.path.name)
        return {
            "name": file.name,
            "path": str(file.path),
            "fingerprint": fingerprint,
            "stamp": file.stamp,
            "model": self.finder.reference,
            "model_key": self.finder.key,
            "taken_at": time,
            "recorded_at": time,
            "camera": None,
        }
