"""Finding the same view again, and telling a copy of a photo from another frame of a fixed camera."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product

import cv2
import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import DamagedFile
from camoflow.components.imaging.images import Floats, Mask, Pixels, decode_image, resize

_SIDE = 64
_FREQUENCIES = 16
# Weighting by frequency makes this a correlation of gradients, which brightness and broad shading cannot fake.
_WEIGHTS = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES]).astype(np.float32)
# Unrelated photos stay under 0.4, and slightly cropped copies above 0.9.
SAME_VIEW = 0.8
_BLOCK = 1024
_CLOSEST = 3  # how many look-alikes of a photo are compared with it pixel by pixel
_DETAIL_SIDE = 512
_COMPARE_ALL = 10**8
# Past that many pairs, locality-sensitive hashing chooses which are compared: those that share a bucket in some band.
# 98.6% of pairs at the limit of SAME_VIEW do, and all but one in 10,000 at 0.9.
_BANDS = 40
_BITS = 10
_SAME_PLACE_IOU = 0.7
_MOVEMENT = 0.4  # a local difference, in standard deviations, that compression does not cause


@dataclass
class Copies:
    """By position in the list that was searched."""

    found: dict[int, Sample] = field(default_factory=dict)
    # These share their view with a sample whose file is gone, so they may be copies or may be other frames.
    undecided: dict[int, Sample] = field(default_factory=dict)


@dataclass(frozen=True)
class _Turn:
    """One of the eight ways to mirror and quarter-turn a picture."""

    transposed: bool
    upside_down: bool
    mirrored: bool

    def of_pixels(self, pixels: Pixels) -> Pixels:
        pixels = pixels.T if self.transposed else pixels
        if self.upside_down:
            pixels = pixels[::-1]
        if self.mirrored:
            pixels = pixels[:, ::-1]
        return pixels

    def of_vectors(self, vectors: Floats) -> Floats:
        """No picture has to be decoded: flipping one negates its odd frequencies along that axis."""
        spectra = vectors.reshape(-1, _FREQUENCIES, _FREQUENCIES)
        spectra = (spectra.transpose(0, 2, 1) if self.transposed else spectra).copy()
        if self.upside_down:
            spectra[:, 1::2] *= -1
        if self.mirrored:
            spectra[:, :, 1::2] *= -1
        return spectra.reshape(vectors.shape)


_TURNS = [_Turn(*choices) for choices in product((False, True), repeat=3)]


def thumbprint(grey: Pixels) -> str:
    """A photo's lowest frequencies as text. They survive resizing and compression."""
    small = resize(grey, _SIDE, _SIDE).astype(np.float32)
    spectrum = cv2.dct(small)[:_FREQUENCIES, :_FREQUENCIES] * _WEIGHTS
    scaled = spectrum * (127 / max(float(np.abs(spectrum).max()), 1.0))
    return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


def same_view_pairs(first: Sequence[Sample], second: Sequence[Sample]) -> Iterator[tuple[Floats, Floats]]:
    """Positions in each list of the pairs that are copies, frames of one camera, or variants. Pairs may repeat.

    They come in blocks, because the frames of a fixed camera can make more pairs than memory holds.
    """
    yield _linked_pairs(first, second)
    yield from _similar_pairs(_unit_vectors(first), _unit_vectors(second))


def copies(first: Sequence[Sample], second: Sequence[Sample], blobs: Blobs) -> Copies:
    """Which samples of `first` are a photo of `second` again: resized, recompressed, mirrored or turned."""
    vectors, other_vectors = _unit_vectors(first), _unit_vectors(second)
    turned_vectors = np.stack([turn.of_vectors(vectors) for turn in _TURNS])
    similar = _similar_pairs(turned_vectors.reshape(-1, _FREQUENCIES**2), other_vectors)
    candidates: defaultdict[int, set[int]] = defaultdict(set)
    for rows, columns in chain([_linked_pairs(first, second)], similar):
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            # The turned vectors are the list eight times over.
            candidates[row % len(first)].add(column)

    result = Copies()
    for row, unordered in sorted(candidates.items()):
        others = sorted(unordered)
        similarities = other_vectors[others] @ turned_vectors[:, row].T
        # Among the frames of a camera, a copy is one of the most similar.
        for closest in np.argsort(-similarities.max(axis=1), kind="stable")[:_CLOSEST]:
            other = second[others[closest]]
            turn = _TURNS[similarities[closest].argmax()]
            try:
                if _is_copy(first[row], turn, other, blobs):
                    result.found[row] = other
                    result.undecided.pop(row, None)
                    break
            except DamagedFile:
                result.undecided.setdefault(row, other)
    return result


def trace_of(data: bytes) -> bytes:
    """All that `copies` needs of a photo's file, in far fewer bytes."""
    small_jpeg = cv2.imencode(".jpg", _shrunk(decode_image(data, "L")), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    return min(data, small_jpeg, key=len)


def _linked_pairs(first: Sequence[Sample], second: Sequence[Sample]) -> tuple[Floats, Floats]:
    """Pairs that are known without looking: those with one file, and published variants with their relatives.

    The authors' Diff-COD images differ too much from their originals to match by look, so they match by name.
    """
    by_file = defaultdict(list)
    photos_by_stem: defaultdict[str, list[int]] = defaultdict(list)
    variants_by_stem: defaultdict[str, list[int]] = defaultdict(list)
    for column, sample in enumerate(second):
        by_file[sample.image].append(column)
        by_stem = variants_by_stem if sample.is_published_variant else photos_by_stem
        by_stem[_stem_of_original(sample)].append(column)

    rows: list[int] = []
    columns: list[int] = []
    for row, sample in enumerate(first):
        stem = _stem_of_original(sample)
        linked = by_file.get(sample.image, []) + variants_by_stem.get(stem, [])
        if sample.is_published_variant:
            linked += photos_by_stem.get(stem, [])
        rows += [row] * len(linked)
        columns += linked
    return np.array(rows, np.intp), np.array(columns, np.intp)


def _stem_of_original(sample: Sample) -> str:
    return str(sample.original).rpartition("/")[2] if sample.is_published_variant else sample.stem


def _similar_pairs(left: Floats, right: Floats) -> Iterator[tuple[Floats, Floats]]:
    left_keys, right_keys = _bucket_keys(left), _bucket_keys(right)
    if len(left) * len(right) <= _COMPARE_ALL:
        for rows, columns in _similar(left, right):
            # Asking for a shared bucket here too makes the answer the same at any size.
            shared = (left_keys[rows] == right_keys[columns]).any(axis=1)
            yield rows[shared], columns[shared]
        return
    for band in range(_BANDS):
        for in_left, in_right in zip(_buckets(left_keys[:, band]), _buckets(right_keys[:, band]), strict=True):
            for rows, columns in _similar(left[in_left], right[in_right]):
                yield in_left[rows], in_right[columns]


def _is_copy(first: Sample, turn: _Turn, second: Sample, blobs: Blobs) -> bool:
    """Of two samples with the same view: frames of one camera share a size, and something in them has moved."""
    turned_size = (first.height, first.width) if turn.transposed else (first.width, first.height)
    if first.image == second.image or turned_size != (second.width, second.height):
        return True
    if first.is_published_variant or second.is_published_variant:
        return True
    if first.mask and second.mask and _same_place(turn.of_pixels(load_mask(first, blobs)), load_mask(second, blobs)):
        return True  # a watermark or a retouch moved no object
    first_detail = _detail(decode_image(blobs.read(first.image), "L"))
    second_detail = _detail(decode_image(blobs.read(second.image), "L"))
    return bool(np.abs(turn.of_pixels(first_detail) - second_detail).max() < _MOVEMENT)


def _same_place(one: Mask, other: Mask) -> bool:
    return bool((one & other).sum() > _SAME_PLACE_IOU * (one | other).sum())


def _detail(grey: Pixels) -> Floats:
    """Blurred past compression noise, in standard deviations so that a brightened copy is the same."""
    blurred = cv2.GaussianBlur(_shrunk(grey).astype(np.float32), (0, 0), 1.5)
    return np.asarray((blurred - blurred.mean()) / max(float(blurred.std()), 25.0))


def _shrunk(grey: Pixels) -> Pixels:
    shrink = min(1.0, _DETAIL_SIDE / max(grey.shape))
    return resize(grey, max(1, round(grey.shape[1] * shrink)), max(1, round(grey.shape[0] * shrink)))


def _unit_vectors(samples: Sequence[Sample]) -> Floats:
    thumbprints = [sample.thumbprint for sample in samples]
    values = np.frombuffer(b"".join(map(base64.b64decode, thumbprints)), np.int8)
    vectors = values.astype(np.float32).reshape(len(thumbprints), _FREQUENCIES**2)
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
    bits = (vectors @ planes > 0).reshape(-1, _BANDS, _BITS)
    return np.asarray(bits @ (2 ** np.arange(_BITS, dtype=np.int16)))


def _buckets(keys: Floats) -> list[Floats]:
    """For each possible key, the positions that have it."""
    ends = np.cumsum(np.bincount(keys, minlength=2**_BITS))
    return np.split(np.argsort(keys, kind="stable"), ends[:-1])
