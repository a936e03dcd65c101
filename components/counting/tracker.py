"""Following boxes from frame to frame.

Like SORT, it predicts each track with a Kalman filter and assigns boxes to tracks at the least total cost. Like
ByteTrack, it lets weak boxes continue a track. Unlike both, it matches by likelihood instead of overlap, because
a small item moves several times its own size between two frames.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from camoflow.components.counting.fast_items import aim_fast_tracks
from camoflow.components.counting.jolts import likeliest_jolt
from camoflow.components.counting.judging import STEADY_SIGHTINGS, Judge
from camoflow.components.counting.matching import match
from camoflow.components.counting.track import (
    Motion,
    Track,
    centre_of,
    centres_of,
    jitter_variance,
    positions_of,
    size_of,
    sizes_of,
)
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

_NEW_BOXES = (0.3, 6.0)  # the least and the most boxes of a frame that are expected to belong to no track
_PRIOR_FRAMES = 5  # the first frame's boxes are all new, which says little of later frames
_MAX_FIRST_STEP = 0.08  # of the frame's longer side: caps the spread of a new track's step, when frames are far apart
_MAX_JOLT = 0.25  # of the frame's longer side
_MIN_MISSES_ALLOWED = 3
_MAX_PATIENCE = 30.0  # seconds


@dataclass(frozen=True, kw_only=True)
class TrackerSettings:
    """The defaults were chosen with benchmarks/counting."""

    wander_by_size: float = 1.0  # how much a velocity typically changes in a second, in sizes a second
    wander_by_speed: float = 0.3  # and as a share of the speed
    first_speed: float = 0.2  # the spread of a new track's velocity, in frame sides a second
    patience: float = 3.0  # seconds for which a track waits, at least. One that has lasted longer waits longer
    min_share: float = 0.28  # see `Judge`
    min_seconds: float = 0.8


@dataclass(frozen=True, kw_only=True)
class Step:
    """What one frame did."""

    seen: list[tuple[Track, Box]]
    ended: list[Track]
    items: list[Track]  # those of the ended that count


class Tracker:
    """Give it each frame's boxes with `update`, and call `finish` after the last. It holds only the live tracks."""

    def __init__(self, width: int, height: int, settings: TrackerSettings | None = None) -> None:
        self.width = width
        self.height = height
        self.settings = settings or TrackerSettings()
        self.tracks: list[Track] = []
        self._judge = Judge(
            min_share=self.settings.min_share, min_seconds=self.settings.min_seconds, patience=self.settings.patience
        )
        self._tracks_started = 0
        self._frames = 0
        self.seconds = 0.0  # of the latest frame
        self._start = 0.0  # the time of the first
        self._camera_velocity = np.zeros((2, 3))  # gives the picture's velocity at (x, y, 1)

    def update(self, seconds: float, boxes: Sequence[Box], camera_step: Floats | None = None) -> Step:
        """Take in the next frame.

        Args:
            seconds: Its time, which must be later than the previous frame's.
            boxes: What was found in it. One that is not `kept` can continue a track, but starts none.
            camera_step: What `CameraMotion` gives for it, if there are frames to look at.
        """
        if not self._frames:
            self._start = seconds
        elapsed = seconds - self.seconds
        self.seconds = seconds
        self._frames += 1
        kept = [box for box in boxes if box.kept]
        weak = [box for box in boxes if not box.kept]
        self._predict(elapsed, kept, camera_step)
        absorbed = aim_fast_tracks(self.tracks, kept, seconds)
        self.tracks = [track for track in self.tracks if track not in absorbed]
        seen, new_boxes = self._continue_tracks(kept, weak)
        seen += self._start_tracks(new_boxes)

        ended = [track for track in self.tracks if self._is_lost(track)]
        self.tracks = [track for track in self.tracks if not self._is_lost(track)]
        items = self._judge.items_among(ended, self.tracks, self._interval)
        return Step(seen=seen, ended=ended + absorbed, items=items)

    def finish(self) -> Step:
        """End the tracks that are still live."""
        ended, self.tracks = self.tracks, []
        return Step(seen=[], ended=ended, items=self._judge.items_among(ended, [], self._interval))

    def state(self) -> dict[str, Any]:
        """All that `restored` needs, as JSON values."""
        return {
            "width": self.width,
            "height": self.height,
            "start": self._start,
            "tracks": [asdict(track) for track in self.tracks],
            "judge": asdict(self._judge),
            "tracks_started": self._tracks_started,
            "frames": self._frames,
            "seconds": self.seconds,
            "camera_velocity": self._camera_velocity.tolist(),
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        tracker = cls(state["width"], state["height"])
        tracker._start = state["start"]
        tracker.tracks = [Track(**track | {"motion": Motion(**track["motion"])}) for track in state["tracks"]]
        tracker._judge = Judge(**state["judge"])
        tracker._tracks_started = state["tracks_started"]
        tracker._frames = state["frames"]
        tracker.seconds = state["seconds"]
        tracker._camera_velocity = np.array(state["camera_velocity"])
        return tracker

    @property
    def _interval(self) -> float:
        """The mean time between frames so far. It is 0 at the first."""
        return (self.seconds - self._start) / max(self._frames - 1, 1)

    @property
    def _patience(self) -> float:
        return max(self.settings.patience, _MIN_MISSES_ALLOWED * self._interval)

    def _predict(self, elapsed: float, boxes: Sequence[Box], camera_step: Floats | None) -> None:
        """A track's velocity includes the camera's, so only a change in the camera's has to be added."""
        camera_change = np.zeros((2, 3))
        if camera_step is not None and self._frames > 1:
            camera_velocity = (camera_step - np.eye(2, 3)) / elapsed
            camera_change = camera_velocity - self._camera_velocity
            self._camera_velocity = camera_velocity
        if not self.tracks:
            return
        of_camera = _at_points(camera_change, positions_of(self.tracks)) * elapsed
        longer_side = max(self.width, self.height)
        for track in self.tracks:
            track.age += 1
            if track.sightings == 1 and track.misses == 0:
                spread = min(self.settings.first_speed, _MAX_FIRST_STEP / elapsed) * longer_side
                track.motion.velocity_variance = spread**2
            wander = self.settings.wander_by_size * track.size + self.settings.wander_by_speed * track.motion.speed
            track.motion.predict(elapsed, wander)
        jolts = likeliest_jolt(
            expected=positions_of(self.tracks),
            sizes=sizes_of(self.tracks),
            found=centres_of(boxes),
            of_camera=of_camera,
            reach=_MAX_JOLT * longer_side,
        )
        for track, (right, down) in zip(self.tracks, jolts.tolist(), strict=True):
            track.motion.jolt(right, down, elapsed)

    def _continue_tracks(self, kept: Sequence[Box], weak: Sequence[Box]) -> tuple[list[tuple[Track, Box]], list[Box]]:
        """Give the tracks their boxes, the kept ones first. Returns those pairs, and the kept boxes that are left."""
        least, most = _NEW_BOXES
        new_boxes = min(least + self._tracks_started / (self._frames + _PRIOR_FRAMES), most)
        density_of_new = new_boxes / (self.width * self.height)

        in_reach = [track for track in self.tracks if self._is_inside(track, margin=-track.size / 2)]
        by_kept = match(in_reach, kept, density_of_new)
        taken = {track.number for track in by_kept.values()}
        # A track of one sighting could be anywhere, so it would always find some weak box.
        waiting = [track for track in in_reach if track.number not in taken and track.sightings > 1]
        by_weak = match(waiting, weak, density_of_new)

        seen = [(track, kept[position]) for position, track in by_kept.items()]
        seen += [(track, weak[position]) for position, track in by_weak.items()]
        for track, box in seen:
            track.motion.correct(centre_of(box), jitter_variance(track.size))
            track.frames_since += 1
            self._note_sighting(track, box)
        for track in in_reach:
            if track.last_seen < self.seconds:
                self._note_miss(track)
        return seen, [box for position, box in enumerate(kept) if position not in by_kept]

    def _start_tracks(self, boxes: Sequence[Box]) -> list[tuple[Track, Box]]:
        velocities = self._current_at(centres_of(boxes)).tolist()
        started = []
        for box, (velocity_x, velocity_y) in zip(boxes, velocities, strict=True):
            x, y = centre_of(box)
            size = size_of(box)
            motion = Motion(
                x=x, y=y, velocity_x=velocity_x, velocity_y=velocity_y, position_variance=jitter_variance(size)
            )
            self._tracks_started += 1
            track = Track(
                number=self._tracks_started,
                motion=motion,
                size=size,
                origin=(x, y),
                first_seen=self.seconds,
                last_seen=self.seconds,
            )
            self._note_sighting(track, box)
            self.tracks.append(track)
            started.append((track, box))
        return started

    def _current_at(self, points: Floats) -> Floats:
        """The likeliest velocity of new things there: that of the nearest steady track, or else the picture's."""
        steady = self._steady_tracks()
        if not steady:
            return _at_points(self._camera_velocity, points)
        velocities = np.array([(track.motion.velocity_x, track.motion.velocity_y) for track in steady])
        nearest = cdist(points, positions_of(steady)).argmin(axis=1)
        return np.asarray(velocities[nearest])

    def _steady_tracks(self) -> list[Track]:
        """Those whose velocity is known."""
        return [track for track in self.tracks if track.sightings >= STEADY_SIGHTINGS and track.misses <= 1]

    def _note_sighting(self, track: Track, box: Box) -> None:
        track.sightings += 1
        track.misses = 0
        track.last_seen = self.seconds
        track.size += (size_of(box) - track.size) / 2
        if track.sightings <= STEADY_SIGHTINGS:  # each of these tells more of its velocity
            track.frames_before = self._frames_in_view_before(track)
        if box.kept:
            track.kept_sightings += 1
            track.scores[box.label] = track.scores.get(box.label, 0.0) + (1.0 if box.score is None else box.score)
            self._judge.confirm(track, self._interval)

    def _note_miss(self, track: Track) -> None:
        """It is not held against a track that is half out of the frame, or that has long been gone."""
        track.misses += 1
        if track.sightings == 1 and track.first_seen == self._start and self._steady_tracks():
            self._drift_with_current(track)
        if self._is_inside(track, margin=track.size / 2) and self.seconds - track.last_seen <= self._patience:
            track.frames_since += 1

    def _drift_with_current(self, track: Track) -> None:
        """The first frame shows no current, so a thing that was just leaving has been taken to stand still."""
        ((velocity_x, velocity_y),) = self._current_at(positions_of([track])).tolist()
        age = self.seconds - track.first_seen
        motion = track.motion
        motion.jolt((velocity_x - motion.velocity_x) * age, (velocity_y - motion.velocity_y) * age, age)

    def _frames_in_view_before(self, track: Track) -> int:
        """Before its first sighting, had it always had its velocity."""
        if track.first_seen == self._start:
            return 0
        motion = track.motion
        seconds = min(track.first_seen - self._start, self._patience)
        axes = ((motion.x, motion.velocity_x, self.width), (motion.y, motion.velocity_y, self.height))
        for position, velocity, side in axes:
            if velocity:
                travelled = (position if velocity > 0 else side - position) - track.size / 2
                seconds = min(seconds, travelled / abs(velocity) - (self.seconds - track.first_seen))
        return max(0, math.floor(round(seconds / self._interval, 3)))

    def _is_inside(self, track: Track, margin: float) -> bool:
        """Whether its centre lies within the frame by at least `margin`."""
        return margin < track.motion.x < self.width - margin and margin < track.motion.y < self.height - margin

    def _is_lost(self, track: Track) -> bool:
        lifetime = track.last_seen - track.first_seen
        patience = max(self._patience, min(lifetime, _MAX_PATIENCE))
        return self.seconds - track.last_seen > patience


def _at_points(matrix: Floats, points: Floats) -> Floats:
    """A 2 × 3 matrix applied to each (x, y, 1)."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])
