"""What the examples say of sizes: the scale at which to look at a site, and how loosely boxes are drawn."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.boxes import areas, corners_of
from camoflow.components.imaging.masks import bounding_box

_STEP = 1.5  # every zoom is a power of this, so that like requests share the scenes' stored features
_COMFORTABLE_SIDE = 36  # in pixels; a typical object is enlarged towards this
_AMPLE_SIDE = 56  # scenes are shrunk only while three quarters of the examples stay larger than this
_MIN_ON_SITE = 3  # examples whose size at the site is known; with fewer, scenes are not shrunk
_MAX_ENLARGED_PIXELS = 2_500_000  # a scene is enlarged by a second step only if it stays within this
_MAX_MEASURED_MARGIN = 1.3
_EXTRA_MARGIN = 1.03


def zoom_for(examples: Sequence[Sample], scenes: Sequence[Sample]) -> float:
    """How much a detector enlarges or shrinks the scenes. It is at most 2.25, and suits the smallest kind.

    Scenes are shrunk only for examples in photos of the scenes' own size. Any other may be a close-up, which says
    nothing of how large the object is at the site.
    """
    scene_sizes = {_size_of(scene) for scene in scenes}
    scene_pixels = np.median([scene.width * scene.height for scene in scenes or examples])
    most_steps = 2 if scene_pixels * _STEP**4 <= _MAX_ENLARGED_PIXELS else 1
    by_kind = defaultdict(list)
    for example in examples:
        by_kind[example.boxes[0].label].append(example)

    steps = []
    for of_kind in by_kind.values():
        typical_side = np.median([example.boxes[0].side for example in of_kind])
        enlarging = round(math.log(_COMFORTABLE_SIDE / typical_side, _STEP))
        on_site = [example for example in of_kind if not scenes or _size_of(example) in scene_sizes]
        if enlarging > 0 or len(on_site) < min(_MIN_ON_SITE, len(of_kind)):
            steps.append(np.clip(enlarging, 0, most_steps))
        else:
            steps.append(-_shrinking_steps(on_site))
    return float(_STEP ** max(steps))


def allows_shrinking(examples: Sequence[Sample]) -> bool:
    """Whether these are so large that scenes could be shrunk, if they showed the objects at this size."""
    return _shrinking_steps(examples) > 0


def _shrinking_steps(examples: Sequence[Sample]) -> int:
    small_side = np.quantile([example.boxes[0].side for example in examples], 0.25)
    return max(0, math.floor(math.log(small_side / _AMPLE_SIDE, _STEP)))


def _size_of(photo: Sample) -> frozenset[int]:
    """The same whichever way the camera was held."""
    return frozenset((photo.width, photo.height))


def box_margin(examples: Sequence[Sample], blobs: Blobs) -> float:
    """How much larger than their masks the examples' boxes are, along a side. It is 1 if none has a mask."""
    with_masks = [example for example in examples if example.mask]
    if not with_masks:
        return 1.0
    tight_xyxy = np.array([bounding_box(load_mask(example, blobs)) for example in with_masks])
    drawn_xyxy = corners_of([example.boxes[0] for example in with_masks])
    log_area_ratios = np.log(areas(drawn_xyxy) / areas(tight_xyxy))
    side_ratio = np.exp(log_area_ratios.mean() / 2)
    return float(side_ratio.clip(1, _MAX_MEASURED_MARGIN)) * _EXTRA_MARGIN
