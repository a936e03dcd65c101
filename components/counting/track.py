"""One thing that is followed from frame to frame: where it is heading, and how often it was seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from camoflow.components.counting.record import Point
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

_MIN_SIZE = 4.0  # pixels
_JITTER = 0.12  # how far a box's centre typically is off, as a share of its size
_PIXEL_JITTER = 0.5  # that even the smallest box has


def centre_of(box: Box) -> Point:
    left, top, right, bottom = box.xyxy
    return (left + right) / 2, (top + bottom) / 2


def size_of(box: Box) -> float:
    """The side of a square with the same area."""
    left, top, right, bottom = box.xyxy
    return max(math.sqrt((right - left) * (bottom - top)), _MIN_SIZE)


def jitter_variance(size: float) -> float:
    """Of the centre of a box of this size."""
    return (_JITTER * size + _PIXEL_JITTER) ** 2


@dataclass(kw_only=True, slots=True)
class Motion:
    """A Kalman filter for a point at a nearly steady speed, in pixels and seconds. Both axes are equally uncertain."""

    x: float
    y: float
    velocity_x: float
    velocity_y: float
    position_variance: float
    velocity_variance: float = 0.0
    covariance: float = 0.0

    @property
    def speed(self) -> float:
        return math.hypot(self.velocity_x, self.velocity_y)

    def predict(self, seconds: float, wander: float) -> None:
        """Move on. `wander` is how much the velocity typically changes in one second."""
        self.x += self.velocity_x * seconds
        self.y += self.velocity_y * seconds
        noise = wander**2 * seconds
        self.position_variance += 2 * self.covariance * seconds + (self.velocity_variance + noise / 3) * seconds**2
        self.covariance += (self.velocity_variance + noise / 2) * seconds
        self.velocity_variance += noise

    def jolt(self, right: float, down: float, seconds: float) -> None:
        """It went this much further than predicted in the last `seconds`, and keeps its new speed."""
        self.x += right
        self.y += down
        self.velocity_x += right / seconds
        self.velocity_y += down / seconds

    def correct(self, seen_at: Point, variance: float) -> None:
        """Take in a sighting, whose position has this `variance`."""
        position_gain = self.position_variance / (self.position_variance + variance)
        velocity_gain = self.covariance / (self.position_variance + variance)
        error_x, error_y = seen_at[0] - self.x, seen_at[1] - self.y
        self.x += position_gain * error_x
        self.y += position_gain * error_y
        self.velocity_x += velocity_gain * error_x
        self.velocity_y += velocity_gain * error_y
        self.velocity_variance -= velocity_gain * self.covariance
        self.covariance *= 1 - position_gain
        self.position_variance *= 1 - position_gain


@dataclass(kw_only=True, slots=True)
class Track:
    number: int
    motion: Motion
    size: float
    origin: Point  # where it was first seen
    first_seen: float
    last_seen: float
    age: int = 0  # in frames
    sightings: int = 0
    kept_sightings: int = 0  # those that reached the threshold
    frames_before: int = 0  # in which it should have been seen before its first sighting, going by its path
    frames_since: int = 1  # in which it was or should have been seen, from then on
    misses: int = 0  # frames in view since its latest sighting
    is_confirmed: bool = False  # it has been seen so often that it counts, whatever follows
    scores: dict[str, float] = field(default_factory=dict)  # of its kept sightings, summed by kind

    @property
    def chances(self) -> int:
        """How often a perfect detector would have seen it."""
        return self.frames_before + self.frames_since

    @property
    def kind(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def confidence(self) -> float:
        """The mean score of its kept sightings."""
        return sum(self.scores.values()) / self.kept_sightings


def centres_of(boxes: Sequence[Box]) -> Floats:
    """Boxes × (x, y)."""
    return np.array([centre_of(box) for box in boxes], float).reshape(-1, 2)


def positions_of(tracks: Sequence[Track]) -> Floats:
    """Tracks × (x, y)."""
    return np.array([(track.motion.x, track.motion.y) for track in tracks], float).reshape(-1, 2)


def sizes_of(tracks: Sequence[Track]) -> Floats:
    return np.array([track.size for track in tracks])
