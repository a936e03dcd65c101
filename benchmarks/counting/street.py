"""People in a street (MOT15 ADL-Rundle-6), found by any detector. Every tracker gets the same boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.counting.scoring import figures, outcome
from benchmarks.counting.trackers import Clip, Follow
from camoflow.components.counting.camera_motion import CameraMotion
from camoflow.components.counting.finder import Finder
from camoflow.components.counting.rules import DEFAULT_EVERY
from camoflow.components.imaging.video import open_video
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.workspace import Workspace

_NEAR = 40  # pixels, which is about a person's width


@dataclass(frozen=True, kw_only=True)
class _Frame:
    number: int  # from 1, as the truth counts
    pixels: np.ndarray


def score(folder: Path, model: str, trackers: dict[str, Follow]) -> list[dict[str, object]]:
    predictor = open_model(Workspace.current(), model)
    finder = Finder(reference=predictor.reference, key=predictor.key, load=lambda: predictor.model)
    camera = CameraMotion()
    numbers, boxes, camera_steps = [], [], []
    with open_video(folder / "street.mp4") as video:
        frames = (
            _Frame(number=round(seconds * video.rate) + 1, pixels=pixels)
            for seconds, pixels in video.frames(DEFAULT_EVERY)
        )
        for frame, found in finder.boxes_in(frames):
            numbers.append(frame.number)
            boxes.append(finder.worth_following(found))
            camera_steps.append(camera.step_to(frame.pixels))
    height, width = frame.pixels.shape[:2]
    threshold = float(predictor.model.threshold)
    clip = Clip(
        width=width, height=height, rate=1 / DEFAULT_EVERY, boxes=boxes, camera_steps=camera_steps, threshold=threshold
    )

    truth = [
        (numbers.index(number), item, left + box_width / 2, top + box_height / 2)
        for number, item, left, top, box_width, box_height in np.loadtxt(
            folder / "street.truth.csv", delimiter=",", skiprows=1
        )
        if number in numbers
    ]
    return [
        {"tracker": name, **figures(outcome(follow(clip), np.array(truth), _NEAR))} for name, follow in trackers.items()
    ]
