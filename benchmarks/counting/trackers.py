"""camoflow's tracker and its peer, run on the same boxes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.counting.tracker import Tracker, TrackerSettings
from camoflow.components.imaging.boxes import corners_of
from camoflow.components.imaging.shapes import Box

CountedTrack = dict[int, Box]  # by the frame's number, from 0


@dataclass(frozen=True, kw_only=True)
class Clip:
    width: int
    height: int
    rate: float  # frames a second
    boxes: Sequence[Sequence[Box]]  # of each frame
    camera_steps: Sequence[np.ndarray | None] | None = None  # if it has frames
    threshold: float = 0.5  # that kept boxes reach


Follow = Callable[[Clip], list[CountedTrack]]


def follow_with_camoflow(clip: Clip, settings: TrackerSettings | None = None) -> list[CountedTrack]:
    tracker = Tracker(clip.width, clip.height, settings)
    paths: dict[int, CountedTrack] = defaultdict(dict)
    items = []
    for frame, boxes in enumerate(clip.boxes):
        step = tracker.update(frame / clip.rate, boxes, clip.camera_steps[frame] if clip.camera_steps else None)
        for track, box in step.seen:
            paths[track.number][frame] = box
        items += step.items
    return [paths[track.number] for track in [*items, *tracker.finish().items]]


def follow_with_bytetrack(clip: Clip) -> list[CountedTrack]:
    """Roboflow's ByteTrack, with its defaults but for the detector's own threshold. Each id is one item."""
    import supervision
    import trackers

    tracker = trackers.ByteTrackTracker(
        frame_rate=clip.rate, track_activation_threshold=clip.threshold, high_conf_det_threshold=clip.threshold
    )
    paths: dict[int, CountedTrack] = defaultdict(dict)
    for frame, boxes in enumerate(clip.boxes):
        scores = np.array([box.score for box in boxes], float)
        followed = tracker.update(supervision.Detections(xyxy=corners_of(boxes), confidence=scores))
        for xyxy, number in zip(followed.xyxy.tolist(), followed.tracker_id, strict=True):
            if number >= 0:
                paths[number][frame] = Box(tuple(xyxy), "object")
    return list(paths.values())
