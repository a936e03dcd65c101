"""Finding where in the scenes a large crop was taken.

A crop alone may be a close-up from anywhere. Found in a scene, it shows how large the object is at the site, and so
whether the scenes can be shrunk.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.pseudo.scale import allows_shrinking
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads

_SEARCH_SIDE = 16  # the smallest crop is shrunk to about this for the search
_MIN_CORRELATION = 0.95  # which a crop still reaches after it was saved as a JPEG


def located_in_scenes(examples: Sequence[Sample], scenes: Sequence[Sample], blobs: Blobs) -> tuple[Sample, ...]:
    """The prepared examples. Each that was cropped from a scene becomes that scene, with its box and its mask."""
    scene_images = {scene.image for scene in scenes}
    crops = {
        example: cv2.cvtColor(load_image(example, blobs), cv2.COLOR_RGB2GRAY)
        for example in examples
        if example.mask and not example.is_cut_out and example.image not in scene_images
    }
    if not (crops and allows_shrinking(list(crops))):  # small crops take long to find, and would change no scale
        return tuple(examples)
    step = max(1, min(min(crop.shape) for crop in crops.values()) // _SEARCH_SIDE)

    def search(scene: Sample) -> dict[Sample, Sample]:
        grey = cv2.cvtColor(load_image(scene, blobs), cv2.COLOR_RGB2GRAY)
        shrunk = _shrunk(grey, step)
        corners = {example: _corner_of(crop, grey, shrunk, step) for example, crop in crops.items()}
        return {example: _moved_into(scene, example, corner, blobs) for example, corner in corners.items() if corner}

    located: dict[Sample, Sample] = {}
    for found in track(in_threads(search, scenes), "Looking for the examples in the scenes", total=len(scenes)):
        located = found | located
    return tuple(located.get(example, example) for example in examples)


def _corner_of(crop: Pixels, scene: Pixels, shrunk_scene: Pixels, step: int) -> tuple[int, int] | None:
    """The left and top at which `scene` holds `crop`, if it does. Both are grey."""
    height, width = crop.shape
    if height >= scene.shape[0] or width >= scene.shape[1]:
        return None
    _, _, _, (column, row) = cv2.minMaxLoc(cv2.matchTemplate(shrunk_scene, _shrunk(crop, step), cv2.TM_CCOEFF_NORMED))
    left, top = max(0, (column - 1) * step), max(0, (row - 1) * step)
    nearby = scene[top : top + height + 2 * step, left : left + width + 2 * step]
    _, correlation, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(nearby, crop, cv2.TM_CCOEFF_NORMED))
    return (left + x, top + y) if correlation >= _MIN_CORRELATION else None


def _shrunk(grey: Pixels, step: int) -> Pixels:
    rows, columns = grey.shape[0] // step, grey.shape[1] // step
    if not (rows and columns):
        return grey
    return cv2.resize(grey[: rows * step, : columns * step], (columns, rows), interpolation=cv2.INTER_AREA)


def _moved_into(scene: Sample, example: Sample, corner: tuple[int, int], blobs: Blobs) -> Sample:
    left, top = corner
    mask = np.zeros((scene.height, scene.width), bool)
    mask[top : top + example.height, left : left + example.width] = load_mask(example, blobs)
    box = example.boxes[0]
    moved_box = replace(box, xyxy=tuple(np.add(box.xyxy, (left, top, left, top)).tolist()))
    return replace(
        scene, name=example.name, category=example.category, boxes=(moved_box,), mask=blobs.add(encode_mask(mask))
    )
