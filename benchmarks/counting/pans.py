"""Videos made by moving a window across labelled photos, so that the true count is known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import camoflow
from benchmarks.counting.trackers import Clip, Follow
from camoflow.components.counting.camera_motion import CameraMotion
from camoflow.components.counting.record import read_count
from camoflow.components.datasets.blobs import MemoryBlobs, load_image
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.imaging.boxes import areas, corners_of
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.video_writing import write_video
from camoflow.components.support.files import write_whole

RATE = 5
_VIDEO_LOSS = 18  # about as good as a camera's own
_DROPPED = 0.2
_JITTER = 0.05  # of a box's side
_MIN_VISIBLE = 0.5  # of a box's area


@dataclass(frozen=True, kw_only=True)
class Still:
    pixels: np.ndarray
    boxes: tuple[Box, ...]


@dataclass(frozen=True, kw_only=True)
class Pan:
    """A window of the photo's height crosses it once, so that every object comes into view."""

    window: float = 0.5  # of the photo's width
    seconds: float = 4.0
    shake: float = 0.0  # the spread of each frame's random offset, in pixels

    def lefts(self, still: Still, rng: np.random.Generator) -> np.ndarray:
        travel = still.pixels.shape[1] - self.width_in(still)
        lefts = np.linspace(0, travel, round(self.seconds * RATE) + 1)
        lefts[1:-1] += rng.normal(0, self.shake, len(lefts) - 2)
        return lefts.clip(0, travel).round().astype(int)[:: rng.choice([1, -1])]

    def width_in(self, still: Still) -> int:
        return 2 * round(self.window * still.pixels.shape[1] / 2)

    def frames(self, still: Still, lefts: Sequence[int]) -> list[np.ndarray]:
        return [np.ascontiguousarray(still.pixels[:, left : left + self.width_in(still)]) for left in lefts]


PANS = {
    "slow": Pan(seconds=8),
    "fast": Pan(seconds=2),
    "shaky": Pan(seconds=4, shake=15),
    "narrow": Pan(window=0.25, seconds=6),
}


def read_stills(folder: Path, label: str, limit: int | None) -> Iterator[Still]:
    """Evenly spread over the folder, if there is a `limit`."""
    blobs = MemoryBlobs()
    samples = read_folder(folder, blobs).dataset.with_label(label).samples
    for position in np.unique(np.linspace(0, len(samples) - 1, limit or len(samples)).round().astype(int)):
        yield Still(pixels=load_image(samples[position], blobs), boxes=samples[position].boxes)


def clip_with_true_boxes(still: Still, pan: Pan, rng: np.random.Generator) -> Clip:
    """The boxes jitter, the frame's edge cuts them, and a fifth are dropped."""
    lefts = pan.lefts(still, rng)
    width, height = pan.width_in(still), still.pixels.shape[0]
    corners = corners_of(still.boxes)
    sides = np.tile(corners[:, 2:] - corners[:, :2], 2)
    boxes = []
    for left in lefts:
        moved = corners - (left, 0, left, 0) + rng.normal(0, _JITTER, corners.shape) * sides
        cut = moved.clip(0, (width, height, width, height))
        is_found = (areas(cut) > _MIN_VISIBLE * areas(moved)) & (rng.random(len(cut)) >= _DROPPED)
        boxes.append([Box(tuple(xyxy), "object", score=1.0) for xyxy in cut[is_found].tolist()])
    camera = CameraMotion()
    camera_steps = [camera.step_to(frame) for frame in pan.frames(still, lefts)]
    return Clip(width=width, height=height, rate=RATE, boxes=boxes, camera_steps=camera_steps)


def score_with_true_boxes(stills: Iterable[Still], trackers: dict[str, Follow]) -> list[dict[str, object]]:
    rng = np.random.default_rng(0)
    truth = []
    counts = defaultdict(list)
    for still in stills:
        truth.append(len(still.boxes))
        for pan_name, pan in PANS.items():
            clip = clip_with_true_boxes(still, pan, rng)
            for tracker, follow in trackers.items():
                counts[tracker, pan_name].append(len(follow(clip)))
    return [
        {"tracker": tracker, "pan": pan, **_errors(counted, truth)}
        for (tracker, pan), counted in sorted(counts.items())
    ]


def score_end_to_end(stills: Iterable[Still], model: str) -> list[dict[str, object]]:
    """`camoflow count` on each photo, and on a video that pans across it."""
    rng = np.random.default_rng(0)
    pan = Pan()
    truth = []
    with TemporaryDirectory() as scratch:
        footage, out = Path(scratch, "footage"), Path(scratch, "count")
        for number, still in enumerate(stills):
            truth.append(len(still.boxes))
            write_whole(footage / f"{number}.png", encode_png(still.pixels))
            frames = pan.frames(still, pan.lefts(still, rng))
            timed = [(position / RATE, frame) for position, frame in enumerate(frames)]
            write_video(footage / f"{number}.mp4", timed, RATE, loss=_VIDEO_LOSS)
        camoflow.count(model, footage, out)
        items = {each.name: len(each.items) for each in read_count(out).footage}
    return [
        {"footage": name, **_errors([items[f"{number}{suffix}"] for number in range(len(truth))], truth)}
        for name, suffix in (("stills", ".png"), ("pans", ".mp4"))
    ]


def _errors(counted: Sequence[int], truth: Sequence[int]) -> dict[str, object]:
    """In the total, errors cancel. By photo they do not: their sizes are summed."""
    errors = np.subtract(counted, truth)
    return {
        "items": sum(truth),
        "counted": sum(counted),
        "error of the total": f"{errors.sum() / sum(truth):+.1%}",
        "error by photo": f"{np.abs(errors).sum() / sum(truth):.1%}",
    }
