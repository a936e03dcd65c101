"""Hiding how a training photo was saved.

DINOv2 sees a JPEG's block grid and a dataset's usual resolution. Both differ between a camouflage set, a salient set
and a pasted object, and a model would sooner learn them than learn what camouflage looks like.
"""

import numpy as np

from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Pixels, decode_image, encode_jpeg, resize
from camoflow.components.support.hashing import seed_from

_MAX_CROP = 0.05  # from each edge, as a share of the side
_LONGER_SIDE_RANGE = (320, 640)
_JPEG_QUALITY_RANGE = (70, 96)
_RECOMPRESSED_SHARE = 0.5


def disguise(sample: Sample, image: Pixels, *masks: Pixels, is_mirrored: bool = False) -> list[Pixels]:
    """Crop and rescale an image with its masks, and perhaps recompress the image.

    The random choices come from the photo. They are the same every time, so its features can be cached. They are also
    the same for its generated variants, so those bring nothing but their added objects.

    Returns:
        The image, then the masks in their order.
    """
    rng = np.random.default_rng(seed_from(sample.image, is_mirrored))
    layers = crop_at_random([image, *masks], _MAX_CROP, rng)
    if is_mirrored:
        layers = [layer[:, ::-1] for layer in layers]
    image, *resized_masks = _rescale_at_random(layers, rng)
    if rng.random() < _RECOMPRESSED_SHARE:
        quality = int(rng.integers(*_JPEG_QUALITY_RANGE))
        image = decode_image(encode_jpeg(image, quality))
    return [image, *resized_masks]


def crop_at_random(layers: list[Pixels], max_share: float, rng: np.random.Generator) -> list[Pixels]:
    """Cut the same margins from all layers: at each edge, up to `max_share` of the side."""
    height, width = layers[0].shape[:2]
    margins = rng.uniform(0, max_share, size=4) * (height, height, width, width)
    top, bottom, left, right = margins.astype(int)
    return [layer[top : height - bottom, left : width - right] for layer in layers]


def _rescale_at_random(layers: list[Pixels], rng: np.random.Generator) -> list[Pixels]:
    height, width = layers[0].shape[:2]
    scale = rng.uniform(*_LONGER_SIDE_RANGE) / max(height, width)
    new_width = max(1, round(width * scale))
    new_height = max(1, round(height * scale))
    return [resize(layer, new_width, new_height) for layer in layers]
