"""Following boxes from frame to frame, and deciding which tracks are items.

Like SORT, it predicts each track with a Kalman filter and assigns boxes to tracks at the least total cost. Like
ByteTrack, it lets weak boxes continue a track. Unlike both, it matches by likelihood instead of overlap, because
a small item moves several times its own size between two frames.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from camoflow.components.counting.jolts import likeliest_jolt
from camoflow.components.counting.record import Point
from camoflow.components.counting.track import Motion, Track, centre_of, size_of
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

_TAIL = 4  # degrees of freedom of the Student's t that errors follow: things swerve more often than a Gaussian says
_SIZE_SPREAD = 0.4  # how much the logarithm of an item's size varies between sightings
_MAX_FIRST_STEP = 0.08  # of the frame's longer side: caps the spread of a new track's step, when frames are far apart
_MAX_JOLT = 0.25  # of the frame's longer side
_MIN_SIGHTINGS = 3
_MIN_MISSES_ALLOWED = 3
_MAX_PATIENCE = 30.0  # seconds


@dataclass(frozen=True, kw_only=True)
class TrackerSettings:
    """The defaults were chosen with benchmarks/counting."""

    jitter: float = 0.12  # how far a box's centre typically is off, as a share of its size
    wander_by_size: float = 1.0  # how much a velocity typically changes in a second, in sizes a second
    wander_by_speed: float = 0.3  # and as a share of the speed
    first_speed: float = 0.2  # the spread of a new track's velocity, in frame sides a second
    new_boxes: float = 0.3  # how many boxes of a frame are expected to belong to no track
    miss_cost: float = 0.3  # what a track loses in log-likelihood, for each doubling of its misses
    sharing: float = 0.5  # without frames: how much of the seen tracks' change of speed the unseen ones take on
    patience: float = 2.0  # seconds for which a track waits, at least. One that has lasted longer waits longer
    min_seconds: float = 0.8  # an item is seen in this many seconds' worth of frames,
    min_share: float = 0.5  # or else in this share of the frames in which it was in view
    min_density: float = 0.25  # the share of its frames that it must be seen in, for `min_seconds` to be enough


@dataclass(frozen=True, kw_only=True)
class Step:
    """What one frame did."""

    seen: list[tuple[Track, Box]]
    ended: list[Track]


class Tracker:
    """Give it each frame's boxes with `update`, and call `finish` after the last. It holds only the live tracks."""

    def __init__(self, width: int, height: int, settings: TrackerSettings | None = None) -> None:
        self.width = width
        self.height = height
        self.settings = settings or TrackerSettings()
        self.tracks: list[Track] = []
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

        in_view = [track for track in self.tracks if self._is_in_view(track)]
        seen, unseen, new_boxes = self._match(in_view, kept)
        # A track of one sighting could be anywhere, so it would always find some weak box.
        seen_weakly, _, _ = self._match([track for track in unseen if track.sightings > 1], weak)
        seen += seen_weakly
        for track in in_view:
            track.frames_in_view += 1
            track.misses += 1
        self._correct(seen, shares_motion=camera_step is None)
        seen += self._start_tracks(new_boxes)
        for track, box in seen:
            self._note_sighting(track, box)

        ended = [track for track in self.tracks if self._is_lost(track)]
        self.tracks = [track for track in self.tracks if not self._is_lost(track)]
        return Step(seen=seen, ended=ended)

    def finish(self) -> list[Track]:
        """End the tracks that are still live."""
        ended, self.tracks = self.tracks, []
        return ended

    def is_item(self, track: Track) -> bool:
        """Whether a track that has ended counts.

        False alarms come and go, so an item has to be seen for some time. But one at the frame's edge, or in a short
        clip, never has that time. It counts if it was seen in most of the frames that it was in.
        """
        return track.is_confirmed or track.kept_sightings >= self.settings.min_share * track.frames_in_view

    def state(self) -> dict[str, Any]:
        """All that `restored` needs, as JSON values."""
        return {
            "width": self.width,
            "height": self.height,
            "start": self._start,
            "tracks": [asdict(track) for track in self.tracks],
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
        tracker._tracks_started = state["tracks_started"]
        tracker._frames = state["frames"]
        tracker.seconds = state["seconds"]
        tracker._camera_velocity = np.array(state["camera_velocity"])
        return tracker

    @property
    def _interval(self) -> float:
        """The mean time between frames so far. It is 0 at the first."""
        return (self.seconds - self._start) / max(self._frames - 1, 1)

    def _predict(self, elapsed: float, boxes: Sequence[Box], camera_step: Floats | None) -> None:
        """A track's velocity includes the camera's, so only a change in the camera's has to be added."""
        camera_change = np.zeros((2, 3))
        if camera_step is not None:
            camera_velocity = (camera_step - np.eye(2, 3)) / elapsed
            camera_change = camera_velocity - self._camera_velocity
            self._camera_velocity = camera_velocity
        if not self.tracks:
            return
        of_camera = _at_points(camera_change, _positions(self.tracks)) * elapsed
        longer_side = max(self.width, self.height)
        for track in self.tracks:
            if track.sightings == 1 and track.misses == 0:
                spread = min(self.settings.first_speed, _MAX_FIRST_STEP / elapsed) * longer_side
                track.motion.velocity_variance = spread**2
            wander = self.settings.wander_by_size * track.size + self.settings.wander_by_speed * track.motion.speed
            track.motion.predict(elapsed, wander)
        jolts = likeliest_jolt(
            expected=_positions(self.tracks),
            sizes=_sizes(self.tracks),
            found=_centres(boxes),
            of_camera=of_camera,
            reach=_MAX_JOLT * longer_side,
        )
        for track, (right, down) in zip(self.tracks, jolts.tolist(), strict=True):
            track.motion.jolt(right, down, elapsed)

    def _match(self, tracks: list[Track], boxes: list[Box]) -> tuple[list[tuple[Track, Box]], list[Track], list[Box]]:
        """The likeliest pairs, then the tracks and the boxes that are in none."""
        if not tracks or not boxes:
            return [], tracks, boxes
        gains = self._log_odds(tracks, boxes).clip(min=0)
        rows, columns = linear_sum_assignment(gains, maximize=True)
        is_likely = gains[rows, columns] > 0
        rows, columns = rows[is_likely], columns[is_likely]
        pairs = [(tracks[row], boxes[column]) for row, column in zip(rows, columns, strict=True)]
        return pairs, _without(tracks, rows), _without(boxes, columns)

    def _log_odds(self, tracks: Sequence[Track], boxes: Sequence[Box]) -> Floats:
        """Tracks × boxes: how much likelier it is that the box is this track than that it is something new."""
        variances = np.array([[track.motion.position_variance + self._jitter_variance(track)] for track in tracks])
        squared_errors = cdist(_positions(tracks), _centres(boxes), "sqeuclidean") / variances
        log_density = -np.log(2 * np.pi * variances) - (_TAIL / 2 + 1) * np.log1p(squared_errors / _TAIL)
        log_density_of_new = math.log(self.settings.new_boxes / (self.width * self.height))
        size_errors = (np.log(_sizes(tracks))[:, None] - np.log([size_of(box) for box in boxes])) / _SIZE_SPREAD
        doubts = self.settings.miss_cost * np.log2([[1 + track.misses] for track in tracks])
        return np.asarray(log_density - log_density_of_new - np.log1p(size_errors**2) - doubts)

    def _jitter_variance(self, track: Track) -> float:
        return (self.settings.jitter * track.size + 0.5) ** 2

    def _correct(self, seen: Sequence[tuple[Track, Box]], *, shares_motion: bool) -> None:
        """Move each seen track towards its box."""
        steady = [track for track, _ in seen if track.sightings >= _MIN_SIGHTINGS and track.misses == 1]
        velocities_before = _velocities(steady)
        for track, box in seen:
            track.motion.correct(centre_of(box), self._jitter_variance(track))
            track.misses = 0
        if shares_motion and steady:
            change_x, change_y = self.settings.sharing * np.median(_velocities(steady) - velocities_before, axis=0)
            for track in self.tracks:
                if track.misses:
                    track.motion.velocity_x += float(change_x)
                    track.motion.velocity_y += float(change_y)

    def _start_tracks(self, boxes: Sequence[Box]) -> list[tuple[Track, Box]]:
        centres = _centres(boxes)
        started = []
        for box, (x, y), (velocity_x, velocity_y) in zip(
            boxes, centres.tolist(), self._current_at(centres).tolist(), strict=True
        ):
            self._tracks_started += 1
            motion = Motion(
                x=x, y=y, velocity_x=velocity_x, velocity_y=velocity_y, position_variance=0, velocity_variance=0
            )
            track = Track(
                number=self._tracks_started,
                motion=motion,
                size=size_of(box),
                first_seen=self.seconds,
                last_seen=self.seconds,
            )
            motion.position_variance = self._jitter_variance(track)
            started.append((track, box))
        self.tracks += [track for track, _ in started]
        return started

    def _current_at(self, points: Floats) -> Floats:
        """The likeliest velocity of new things there: that of the nearest steady track, or else the picture's."""
        steady = [track for track in self.tracks if track.sightings >= _MIN_SIGHTINGS and track.misses <= 1]
        if not steady:
            return _at_points(self._camera_velocity, points)
        return np.asarray(_velocities(steady)[cdist(points, _positions(steady)).argmin(axis=1)])

    def _note_sighting(self, track: Track, box: Box) -> None:
        track.sightings += 1
        track.last_seen = self.seconds
        track.size += (size_of(box) - track.size) / 2
        if track.sightings <= 2:  # the second gives its velocity, and so a better guess
            track.frames_in_view = self._frames_since_entering(track)
        if not box.kept:
            return
        track.kept_sightings += 1
        track.scores[box.label] = track.scores.get(box.label, 0.0) + (1.0 if box.score is None else box.score)
        if track.kept_sightings >= _MIN_SIGHTINGS:
            needed = round(self.settings.min_seconds / self._interval)
            frames = 1 + (track.last_seen - track.first_seen) / self._interval
            track.is_confirmed |= track.kept_sightings >= max(needed, self.settings.min_density * frames)

    def _frames_since_entering(self, track: Track) -> int:
        """How many frames a track has been wholly in view, this one included, had it always had its velocity."""
        motion = track.motion
        seconds = self.seconds - self._start
        for position, velocity, side in (
            (motion.x, motion.velocity_x, self.width),
            (motion.y, motion.velocity_y, self.height),
        ):
            if velocity:
                travelled = (position if velocity > 0 else side - position) - track.size / 2
                seconds = min(seconds, travelled / abs(velocity))
        seconds = max(seconds, self.seconds - track.first_seen)
        return 1 + (math.floor(seconds / self._interval + 1e-6) if seconds else 0)

    def _is_in_view(self, track: Track) -> bool:
        margin = track.size / 2
        return -margin < track.motion.x < self.width + margin and -margin < track.motion.y < self.height + margin

    def _is_lost(self, track: Track) -> bool:
        lifetime = track.last_seen - track.first_seen
        patience = max(self.settings.patience, _MIN_MISSES_ALLOWED * self._interval, min(lifetime, _MAX_PATIENCE))
        return self.seconds - track.last_seen > patience


def _positions(tracks: Sequence[Track]) -> Floats:
    return _as_points([(track.motion.x, track.motion.y) for track in tracks])


def _velocities(tracks: Sequence[Track]) -> Floats:
    return _as_points([(track.motion.velocity_x, track.motion.velocity_y) for track in tracks])


def _sizes(tracks: Sequence[Track]) -> Floats:
    return np.array([track.size for track in tracks])


def _centres(boxes: Sequence[Box]) -> Floats:
    return _as_points([centre_of(box) for box in boxes])


def _as_points(points: Sequence[Point]) -> Floats:
    return np.array(points, float).reshape(-1, 2)


def _at_points(matrix: Floats, points: Floats) -> Floats:
    """A 2 × 3 matrix applied to each (x, y, 1)."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def _without(things: list[Any], positions: Floats) -> list[Any]:
    taken = set(positions.tolist())
    return [thing for position, thing in enumerate(things) if position not in taken]
