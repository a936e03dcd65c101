"""What a plug-in model answered for one image when it was saved.

Its author may edit its code at any time. Most edits leave a trained model as it was, and the probe tells which.
"""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from camoflow.components.datasets.demo_images import draw_littered_ground
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.model import Model, predictions

_FILE = "probe.safetensors"
_BOXES_COMPARED = 10
_TOLERANCE = 0.5  # on average: in grey levels for a map, and in pixels and hundredths of a score for boxes


def save_probe(model: Model[Any], folder: Path) -> None:
    """Write a drawn image, and the model's answer for it, to a checkpoint's `folder`."""
    image, _ = draw_littered_ground(np.random.default_rng(0))
    save_file({"image": image, "answer": _answer(model, image)}, folder / _FILE)


def answers_as_saved(model: Model[Any], folder: Path) -> bool:
    """Whether the model still gives the answer that `save_probe` wrote to `folder`."""
    probe = load_file(folder / _FILE)
    saved_answer = probe["answer"]
    answer = _answer(model, probe["image"])
    if answer.shape != saved_answer.shape:
        return False
    return bool(np.abs(saved_answer - answer).sum() <= _TOLERANCE * saved_answer.size)


def _answer(model: Model[Any], image: Pixels) -> Floats:
    """The model's map, or a row for each of its best boxes."""
    (prediction,) = predictions(model, [image])
    if prediction.map is not None:
        return prediction.map.astype(np.float32)
    best_boxes = prediction.boxes[:_BOXES_COMPARED]
    rows = [(*box.xyxy, 100 * (box.score or 0), 100 * box.kept) for box in best_boxes]
    return np.array(rows, np.float32)
