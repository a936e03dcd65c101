"""Content-addressed files, and the pixels of a sample that lives in them."""

from typing import Protocol

import cv2
import numpy as np

from camoflow.components.datasets.sample import Edit, Sample
from camoflow.components.imaging.compositing import alpha_of, colours_of
from camoflow.components.imaging.images import Mask, Pixels, decode_image
from camoflow.components.imaging.masks import decode_mask
from camoflow.components.support.hashing import content_hash


class Blobs(Protocol):
    def add(self, data: bytes) -> str:
        """Keep `data` and return its hash."""

    def read(self, blob: str) -> bytes: ...


class MemoryBlobs:
    """For notebooks and scripts that have no workspace."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add(self, data: bytes) -> str:
        blob = content_hash(data)
        self.files[blob] = data
        return blob

    def read(self, blob: str) -> bytes:
        return self.files[blob]


def load_image(sample: Sample, blobs: Blobs) -> Pixels:
    """The sample's upright RGB pixels, with its edits laid over the photo."""
    photo = decode_image(blobs.read(sample.image))
    edited = photo.copy() if sample.edits else photo
    for edit in sample.edits:
        patch, covered = _patch_on(edited, edit, blobs)
        cv2.copyTo(colours_of(patch), alpha_of(patch), covered)
    return edited


def load_mask(sample: Sample, blobs: Blobs) -> Mask:
    """The labelled object. A sample with no mask has none."""
    if sample.mask is None:
        return np.zeros((sample.height, sample.width), bool)
    return decode_mask(blobs.read(sample.mask))


def load_void(sample: Sample, blobs: Blobs) -> Mask | None:
    """The pixels that the sample's label leaves undecided, if there are any."""
    return decode_mask(blobs.read(sample.void)) if sample.void else None


def load_added(sample: Sample, blobs: Blobs, kind: str = "object") -> Mask:
    """The label of what generation added."""
    added = np.zeros((sample.height, sample.width), bool)
    for edit in sample.edits:
        if edit.kind == kind:
            patch, covered = _patch_on(added, edit, blobs)
            covered |= alpha_of(patch) == 255
    return added


def load_patch(edit: Edit, blobs: Blobs) -> Pixels:
    """The edit's RGBA pixels."""
    return decode_image(blobs.read(edit.patch), "RGBA")


def _patch_on(canvas: Pixels, edit: Edit, blobs: Blobs) -> tuple[Pixels, Pixels]:
    """The part of the patch that lies on `canvas`, and a view of what it covers there."""
    patch = load_patch(edit, blobs)
    left, top = edit.region[:2]
    covered = canvas[top : top + patch.shape[0], left : left + patch.shape[1]]
    return patch[: covered.shape[0], : covered.shape[1]], covered
