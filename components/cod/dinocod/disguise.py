"""Hiding how a training photo was saved.

DINOv2 sees a JPEG's block grid and a dataset's usual resolution. Both differ between a camouflage set, a salient set
and a pasted object, and a model would sooner learn them than learn what camouflage looks like.
"""

import numpy as np

from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Pixels, decode_image, encode_jpeg, resize
from camoflow.components.support.hashing import seed_from

_MAX_CROP = 0.05
_SIDES = (320, 640)
_QUALITIES = (70, 96)


def disguise(sample: Sample, image: Pixels, *masks: Pixels) -> list[Pixels]:
    """Crop, rescale and perhaps recompress. A sample always gets the same, so its features can be cached."""
    rng = np.random.default_rng(seed_from(sample.identity))
    top, bottom, left, right = (rng.uniform(0, _MAX_CROP, 4) * np.repeat(image.shape[:2], 2)).astype(int)
    # A variant is mirrored, which costs nothing and doubles the poses seen.
    layers = [
        x[top : x.shape[0] - bottom, left : x.shape[1] - right][:, :: -1 if sample.edits else 1]
        for x in (image, *masks)
    ]
    scale = rng.uniform(*_SIDES) / max(layers[0].shape[:2])
    width, height = (max(1, round(side * scale)) for side in layers[0].shape[1::-1])
    image, *rest = (resize(layer, width, height) for layer in layers)
    return [decode_image(encode_jpeg(image, int(rng.integers(*_QUALITIES)))) if rng.random() < 0.5 else image, *rest]
