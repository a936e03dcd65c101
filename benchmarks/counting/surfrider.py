"""Real detections from kayaks, as points without their frames (Chagneux et al. 2023)."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.counting.scoring import figures, outcome
from benchmarks.counting.trackers import Clip, Follow
from camoflow.components.imaging.shapes import Box

_WIDTH, _HEIGHT, _RATE, _FRAMES = 1920, 1080, 12, 360
_NEAR = 110  # pixels
_POINT_SIDE = 60  # pixels: the box that stands for a point


@dataclass(frozen=True, kw_only=True)
class KayakClip:
    clip: Clip
    truth: np.ndarray  # rows of frame from 0, item, x, y


def read_clips(folder: Path) -> list[KayakClip]:
    clips = []
    for file in sorted(folder.glob("*.detections.csv")):
        points = _read_rows(file)
        truth = _read_rows(file.with_name(file.name.replace("detections", "truth")))
        boxes: list[list[Box]] = [[] for _ in range(max(_FRAMES, int(points[:, 0].max()) + 1))]
        half = _POINT_SIDE / 2
        for frame, x, y in points.tolist():
            boxes[int(frame)].append(Box((x - half, y - half, x + half, y + half), "litter", score=1.0))
        clips.append(KayakClip(clip=Clip(width=_WIDTH, height=_HEIGHT, rate=_RATE, boxes=boxes), truth=truth))
    return clips


def score(folder: Path, follow: Follow) -> dict[str, object]:
    outcomes = [outcome(follow(each.clip), each.truth, _NEAR) for each in read_clips(folder)]
    return figures(sum(outcomes, Counter()))


def _read_rows(file: Path) -> np.ndarray:
    rows = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)
    rows[:, 0] -= 1  # the files count frames from 1
    return rows
