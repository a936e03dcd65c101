"""Finding the same view again, and telling a copy of a photo from another frame of a fixed camera."""

import base64
from collections.abc import Iterator, Sequence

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
_BLOCK = 1024
_CLOSEST = 3
_COMPARE_ALL = 10**8
# Past that many pairs, only those are compared that share one of these buckets: 98.6% of pairs at the limit of
# SAME_VIEW do, and all but one in 10,000 at 0.9.
_BANDS, _BITS = 40, 10


def thumbprint(grey: Pixels) -> str:
    spectrum = cv2.dct(resize(grey, _SIDE, _SIDE).astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES] * _WEIGHTS
    scaled = spectrum * (127 / max(float(np.abs(spectrum).max()), 1.0))
    return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


def same_view_pairs(first: Sequence[Sample], second: Sequence[Sample]) -> Iterator[tuple[Floats, Floats]]:
    """Positions in each list of the pairs that are copies, frames of one camera, or variants. Pairs may repeat.

    They come in blocks, because the frames of a fixed camera can make more pairs than memory holds.
    """
    positions: dict[str, list[int]] = {}
    for position, sample in enumerate(second):
        for link in _links(sample, published_as="made from", photo_as="is"):
            positions.setdefault(link, []).append(position)
    linked = [
        (position, other)
        for position, sample in enumerate(first)
        for link in _links(sample, published_as="is", photo_as="made from")
        for other in positions.get(link, ())
    ]
    rows, columns = np.array(linked, np.intp).reshape(-1, 2).T
    yield rows, columns
    left, right = (_unit_vectors([sample.thumbprint for sample in samples]) for samples in (first, second))
    left_keys, right_keys = _bucket_keys(left), _bucket_keys(right)
    if len(left) * len(right) <= _COMPARE_ALL:
        for rows, columns in _similar(left, right):
            # Asking for a shared bucket here too makes the answer the same at any size.
            shared = (left_keys[rows] == right_keys[columns]).any(axis=1)
            yield rows[shared], columns[shared]
        return
    for band in range(_BANDS):
        for mine, theirs in zip(_buckets(left_keys[:, band]), _buckets(right_keys[:, band]), strict=True):
            yield from ((mine[rows], theirs[columns]) for rows, columns in _similar(left[mine], right[theirs]))


def copies(first: Sequence[Sample], second: Sequence[Sample], blobs: Blobs) -> dict[int, Sample]:
    """For each position in `first` that has one, a sample of `second` that is the same photo."""
    candidates: dict[int, set[int]] = {}
    for rows, columns in same_view_pairs(first, second):
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            candidates.setdefault(row, set()).add(column)
    found = {}
    for row, others in sorted(candidates.items()):
        namesakes = [second[column] for column in sorted(others)]
        own, *vectors = _unit_vectors([sample.thumbprint for sample in (first[row], *namesakes)])
        # Among the frames of a camera, a copy is one of the most similar.
        closest = (namesakes[n] for n in np.argsort(-(np.array(vectors) @ own), kind="stable")[:_CLOSEST])
        if twin := next((sample for sample in closest if _is_copy(first[row], sample, blobs)), None):
            found[row] = twin
    return found


def _is_copy(first: Sample, second: Sample, blobs: Blobs) -> bool:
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


def _similar(left: Floats, right: Floats) -> Iterator[tuple[Floats, Floats]]:
    for top in range(0, len(left), _BLOCK):
        for start in range(0, len(right), _BLOCK):
            similar = left[top : top + _BLOCK] @ right[start : start + _BLOCK].T >= SAME_VIEW
            if similar.any():
                rows, columns = np.nonzero(similar)
                yield rows + top, columns + start


def _bucket_keys(vectors: Floats) -> Floats:
    """Vectors × bands: on which side of a few random planes each lies."""
    planes = np.random.RandomState(0).standard_normal((vectors.shape[1], _BANDS * _BITS)).astype(np.float32)
    return np.asarray((vectors @ planes > 0).reshape(-1, _BANDS, _BITS) @ (2 ** np.arange(_BITS, dtype=np.int16)))


def _buckets(keys: Floats) -> list[Floats]:
    return np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=2**_BITS))[:-1])
