"""Finding the same view again, and telling a copy of a photo from another frame of a fixed camera."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask
from camoflow.components.datasets.images import Floats, Mask, Pixels, decode_image, resize
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError

_SIDE = 64
_FREQUENCIES = 16
# Weighting by frequency makes this a correlation of gradients, which brightness and broad shading cannot fake.
_WEIGHTS = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES]).astype(np.float32)
# Unrelated photos stay under 0.4, and slightly cropped copies above 0.9.
SAME_VIEW = 0.8
_BLOCK = 2048


def thumbprint(grey: Pixels) -> str:
    spectrum = cv2.dct(resize(grey, _SIDE, _SIDE).astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES] * _WEIGHTS
    scaled = spectrum * (127 / max(float(np.abs(spectrum).max()), 1.0))
    return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


def same_view_pairs(first: Sequence[Sample], second: Sequence[Sample]) -> list[tuple[int, int]]:
    """Positions of every pair, one from each list, that are copies, frames of one camera, or variants."""
    left, right = (_unit_vectors([sample.thumbprint for sample in samples]) for samples in (first, second))
    pairs: set[tuple[int, int]] = set()
    for top in range(0, len(left), _BLOCK):
        for start in range(0, len(right), _BLOCK):
            rows, columns = np.nonzero(left[top : top + _BLOCK] @ right[start : start + _BLOCK].T >= SAME_VIEW)
            pairs.update(zip((rows + top).tolist(), (columns + start).tolist(), strict=True))
    positions: dict[str, list[int]] = {}
    for position, sample in enumerate(second):
        for link in _links(sample, published_as="made from", photo_as="is"):
            positions.setdefault(link, []).append(position)
    for position, sample in enumerate(first):
        for link in _links(sample, published_as="is", photo_as="made from"):
            pairs.update((position, other) for other in positions.get(link, ()))
    return sorted(pairs)


def is_copy(first: Sample, second: Sample, blobs: Blobs) -> bool:
    """Of two samples with the same view: frames of one camera share a size, and something in them has moved."""
    if first.image == second.image or (first.width, first.height) != (second.width, second.height):
        return True
    if _is_published_variant(first) or _is_published_variant(second):
        return True
    try:
        if first.mask and second.mask and _same_place(load_mask(first, blobs), load_mask(second, blobs)):
            return True  # a watermark or a retouch moved no object
        one, other = (_detail(decode_image(blobs.read(sample.image), "L")) for sample in (first, second))
    except CamoflowError:
        return True  # a photo that is no longer stored cannot be cleared
    return bool(np.abs(one - other).max() < 0.4)


def _same_place(one: Mask, other: Mask) -> bool:
    return bool((one & other).sum() > 0.7 * (one | other).sum())


def _detail(grey: Pixels) -> Floats:
    """Blurred past compression noise, in standard deviations so that a brightened copy is the same."""
    shrink = min(1.0, 512 / max(grey.shape))
    small = resize(grey, max(1, round(grey.shape[1] * shrink)), max(1, round(grey.shape[0] * shrink)))
    blurred = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.5)
    return np.asarray((blurred - blurred.mean()) / max(float(blurred.std()), 25.0))


def _is_published_variant(sample: Sample) -> bool:
    return sample.original is not None and not sample.edits


def _links(sample: Sample, published_as: str, photo_as: str) -> list[str]:
    """The authors' Diff-COD images differ too much from their originals to match by look, so they match by name."""
    if sample.original is not None and _is_published_variant(sample):
        stem = sample.original.rpartition("/")[2]
        return [sample.image, f"{published_as} {stem}", f"sibling {stem}"]
    return [sample.image, f"{photo_as} {sample.stem}"]


def _unit_vectors(thumbprints: Sequence[str]) -> Floats:
    vectors = np.frombuffer(b"".join(map(base64.b64decode, thumbprints)), np.int8).astype(np.float32)
    vectors = vectors.reshape(len(thumbprints), _FREQUENCIES**2)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1))
