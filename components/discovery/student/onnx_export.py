"""A student as an ONNX file that needs no camoflow, checked against PyTorch before it is written."""

import json
from pathlib import Path

import numpy as np
import torch

from camoflow.components.datasets.demo_images import draw_littered_ground
from camoflow.components.discovery.student.model import Student
from camoflow.components.imaging.boxes import ious
from camoflow.components.imaging.images import resize
from camoflow.components.nn.onnx_files import Outputs, write_onnx

_TRACED_SHAPE = (1, 1201, 1303, 3)  # large enough for every level to have several cells
_CHECKED_SIZES = ((333, 250), (641, 480))
_CHECKED_BOXES = 10  # the best of each image; among faint ones, rounding decides which are suppressed


def export_onnx(model: Student, file: Path) -> float:
    """Write `model` to `file`, unless ONNX Runtime's boxes differ from PyTorch's.

    The input `image` is 1 × height × width × RGB in uint8. The outputs are `boxes` (N × 4 corners, in its pixels),
    `scores` and `labels`, best first. A label is a position in the metadata's JSON lists `names` and `thresholds`.

    Returns:
        The largest difference in score or in IoU, on drawn images.
    """
    drawn, _ = draw_littered_ground(np.random.default_rng(0))
    names = model.settings.labels
    return write_onnx(
        model.search().eval(),
        file,
        traced_image=torch.zeros(_TRACED_SHAPE, dtype=torch.uint8),
        has_any_size=True,
        outputs=["boxes", "scores", "labels"],
        metadata={"names": json.dumps(names), "thresholds": json.dumps([float(model.threshold)] * len(names))},
        checked_images=[resize(drawn, width, height) for width, height in _CHECKED_SIZES],
        difference=_difference,
    )


def _difference(exported: Outputs, original: Outputs) -> float:
    """How far the best boxes of each are from their twins in the other."""
    return max(_distance_to_twins(exported, original), _distance_to_twins(original, exported))


def _distance_to_twins(first: Outputs, second: Outputs) -> float:
    xyxy, scores, _ = (values[:_CHECKED_BOXES] for values in first)
    other_xyxy, other_scores, _ = second
    distances = np.maximum(1 - ious(xyxy, other_xyxy), np.abs(scores[:, None] - other_scores))
    return float(distances.min(axis=1, initial=1).max(initial=0))
