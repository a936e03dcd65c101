"""Counting one video. What is needed to go on is saved as it goes, so a killed count resumes at that frame."""

import json
import os
import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from camoflow.components.counting.camera_motion import CameraMotion
from camoflow.components.counting.finder import Finder
from camoflow.components.counting.geometry import require_within_frame
from camoflow.components.counting.passage import Passage
from camoflow.components.counting.record import Item, Rules, item_from
from camoflow.components.counting.saving import NowAndThen
from camoflow.components.counting.sightings import HEADER, Sighting, sightings_file
from camoflow.components.counting.thumbnails import save_thumbnail, thumbnail_of, thumbnails_folder
from camoflow.components.counting.track import centre_of
from camoflow.components.counting.tracker import Step, Tracker
from camoflow.components.imaging.images import Floats, Pixels, UnreadableImage
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.video import Video
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import track as with_progress
from camoflow.components.support.threads import read_ahead

UNFINISHED = ".unfinished"
_VERSION = 1  # of what is saved and how it is used


@dataclass(frozen=True, kw_only=True)
class CountedVideo:
    width: int
    height: int
    seconds: float
    items: list[Item]  # whose ids are still to be given
    damage: str | None


@dataclass(frozen=True, kw_only=True)
class _Frame:
    seconds: float
    pixels: Pixels
    camera_step: Floats | None


@dataclass(kw_only=True)
class _Candidate:
    """What is kept of a live track, in case it turns out to be an item."""

    passage: Passage
    thumbnail: bytes = b""
    clearness: float = -1.0  # of the sighting that the thumbnail shows


class VideoCount:
    """The count of the video with this `fingerprint`, into `folder`."""

    def __init__(self, video: Video, fingerprint: str, folder: Path, rules: Rules, finder: Finder) -> None:
        self._video = video
        self._fingerprint = fingerprint
        self._folder = folder
        self._rules = rules
        self._finder = finder
        self._state_file = folder / UNFINISHED / f"{fingerprint}.json"
        self._key = digest(_VERSION, finder.key, asdict(rules))
        self._tracker: Tracker | None = None  # made at the first frame, which gives its size
        self._candidates: dict[int, _Candidate] = {}  # by their tracks' numbers
        self._items: list[Item] = []

    def run(self, name: str) -> CountedVideo:
        """Count the rest of the video, whose progress is shown as `name`.

        Raises:
            UnreadableImage: If it has no frame that can be counted.
        """
        with self._resume_or_begin() as sightings:
            self._follow(sightings, name)
        damage = None
        try:
            self._video.require_whole()
        except UnreadableImage as error:
            if self._tracker is None:
                raise
            damage = str(error)
        assert self._tracker
        self._settle(self._tracker.finish())
        seconds = max(self._video.ends_at, self._tracker.seconds + 1 / self._video.rate)
        return CountedVideo(
            width=self._tracker.width,
            height=self._tracker.height,
            seconds=round(seconds, 3),
            items=sorted(self._items, key=lambda item: (item.counted_at, item.track)),
            damage=damage,
        )

    def _follow(self, sightings: BinaryIO, name: str) -> None:
        resumed_at = self._tracker.seconds if self._tracker else None
        seconds_left = self._video.stated_length - (resumed_at or 0)
        frames_left = round(seconds_left / max(self._rules.every, 1 / self._video.rate))
        saving = NowAndThen(lambda: self._save(sightings))
        with closing(read_ahead(self._frames_after(resumed_at))) as frames:
            found = self._finder.boxes_in(frames)
            for frame, boxes in with_progress(found, f"Counting {name}", total=max(frames_left, 0) or None):
                self._take_in(frame, boxes, sightings)
                saving.save_if_due()

    def _frames_after(self, resumed_at: float | None) -> Iterator[_Frame]:
        """A resumed count reads its last frame again, as the camera's next step is measured from it."""
        camera = CameraMotion()
        for seconds, pixels in self._video.frames(self._rules.every, start=resumed_at or 0.0):
            camera_step = camera.step_to(pixels)
            if resumed_at is None or seconds > resumed_at:
                yield _Frame(seconds=seconds, pixels=pixels, camera_step=camera_step)

    def _take_in(self, frame: _Frame, boxes: Sequence[Box], sightings: BinaryIO) -> None:
        if self._tracker is None:
            height, width = frame.pixels.shape[:2]
            require_within_frame(self._rules, width, height, is_video=True)
            self._tracker = Tracker(width, height)
        step = self._tracker.update(frame.seconds, self._finder.worth_following(boxes), frame.camera_step)
        for track, box in step.seen:
            sightings.write(Sighting(seconds=frame.seconds, track=track.number, xyxy=box.xyxy).as_row())
            if track.number not in self._candidates:
                passage = Passage(start=centre_of(box), latest=centre_of(box), latest_seconds=frame.seconds)
                self._candidates[track.number] = _Candidate(passage=passage)
            candidate = self._candidates[track.number]
            candidate.passage.add(frame.seconds, box, self._rules)
            clearness = _clearness(box, frame.pixels)
            if clearness > candidate.clearness:
                candidate.thumbnail, candidate.clearness = thumbnail_of(frame.pixels, box), clearness
        self._settle(step)

    def _settle(self, step: Step) -> None:
        """Make items of the ended tracks that count, and forget the rest."""
        candidates = {track.number: self._candidates.pop(track.number) for track in step.ended}
        for track in step.items:
            candidate = candidates[track.number]
            moment = candidate.passage.moment(self._rules)
            if moment:
                left, top, right, bottom = (round(edge, 1) for edge in moment.xyxy)
                item = Item(
                    id=0,
                    kind=track.kind,
                    confidence=round(track.confidence, 4),
                    first_seen=round(track.first_seen, 3),
                    last_seen=round(track.last_seen, 3),
                    counted_at=round(moment.seconds, 3),
                    xyxy=(left, top, right, bottom),
                    thumbnail=save_thumbnail(candidate.thumbnail, self._folder, self._fingerprint, track.number),
                    direction=moment.direction,
                    track=track.number,
                )
                self._items.append(item)

    def _save(self, sightings: BinaryIO) -> None:
        assert self._tracker
        sightings.flush()
        candidates = {
            number: asdict(candidate) | {"thumbnail": b64encode(candidate.thumbnail).decode()}
            for number, candidate in self._candidates.items()
        }
        state = {
            "key": self._key,
            "tracker": self._tracker.state(),
            "candidates": candidates,
            "items": [asdict(item) for item in self._items],
            "sightings_bytes": sightings.tell(),
            "damaged_at": [seconds for seconds in self._video.damaged_at if seconds < self._tracker.seconds],
        }
        write_whole(self._state_file, json.dumps(state).encode())

    def _resume_or_begin(self) -> BinaryIO:
        """Take up what a killed count has saved, if that still holds. Gives the file of sightings, to write on."""
        file = sightings_file(self._folder, self._fingerprint)
        try:
            state = json.loads(self._state_file.read_bytes())
            can_resume = state["key"] == self._key and file.stat().st_size >= state["sightings_bytes"]
        except (FileNotFoundError, ValueError):  # a power cut can leave either file short
            can_resume = False
        if not can_resume:
            self._state_file.unlink(missing_ok=True)
            shutil.rmtree(thumbnails_folder(self._folder, self._fingerprint), ignore_errors=True)
            write_whole(file, HEADER)
            return file.open("ab")

        self._tracker = Tracker.restored(state["tracker"])
        self._items = [item_from(stored) for stored in state["items"]]
        self._video.damaged_at += state["damaged_at"]
        for number, stored in state["candidates"].items():
            self._candidates[int(number)] = _Candidate(
                passage=Passage.restored(stored["passage"]),
                thumbnail=b64decode(stored["thumbnail"]),
                clearness=stored["clearness"],
            )
        os.truncate(file, state["sightings_bytes"])
        return file.open("ab")


def _clearness(box: Box, frame: Pixels) -> float:
    """A box's score, halved if the frame's edge cuts it."""
    height, width = frame.shape[:2]
    left, top, right, bottom = box.xyxy
    is_cut = min(left, top, width - right, height - bottom) < 1
    return (box.score or 0) * (0.5 if is_cut else 1)
