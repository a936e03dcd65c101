"""What is known of the photos that a model learned from on another machine: their thumbprints, or nothing.

Both are samples among those that the model has seen, so a model that is made from it inherits them.
"""

import base64
import re
from collections.abc import Sequence
from typing import Any

from camoflow.components.datasets.sample import Sample

_FOREIGN = "on another machine"
_THUMBPRINT_BYTES = 256
_BLANK_THUMBPRINT = base64.b64encode(bytes(_THUMBPRINT_BYTES)).decode()  # it resembles no photo
_HASH = re.compile(r"[0-9a-f]{64}")

# Stands for all the photos of which there is no record. Any test image may be one of them.
UNRECORDED = Sample("unrecorded", image="", suffix="", width=0, height=0, thumbprint=_BLANK_THUMBPRINT, note=_FOREIGN)


def is_foreign(sample: Sample) -> bool:
    """Such a sample has no file, no labels and no name of its own. It serves only to find leaks."""
    return sample.note == _FOREIGN


def as_record(seen: Sequence[Sample]) -> dict[str, Any]:
    """Just enough of the samples that a model has `seen` to recognise them, as JSON values. It holds no names."""
    # Pseudo images and the sources of pasted objects are recognised only by their hashes.
    hash_only = {"width": 0, "height": 0, "thumbprint": _BLANK_THUMBPRINT}
    photos = {sample.image: hash_only for sample in seen if sample.synthesis}
    photos |= {edit.cutout: hash_only for sample in seen for edit in sample.edits if edit.cutout}
    for sample in seen:
        if sample != UNRECORDED and not sample.synthesis:
            photos[sample.image] = {"width": sample.width, "height": sample.height, "thumbprint": sample.thumbprint}
    # A published variant is linked to its original by name alone.
    is_complete = not any(sample == UNRECORDED or sample.is_published_variant for sample in seen)
    return {"is_complete": is_complete, "photos": dict(sorted(photos.items()))}


def from_record(record: dict[str, Any]) -> tuple[Sample, ...]:
    """The samples that `as_record` describes. Anything else raises `ValueError`, `KeyError` or `TypeError`."""
    samples = []
    for image, photo in record["photos"].items():
        if not _HASH.fullmatch(image) or len(base64.b64decode(photo["thumbprint"])) != _THUMBPRINT_BYTES:
            raise ValueError("a photo's hash or thumbprint is malformed")
        sample = Sample(
            name=f"{image[:8]} of the model's maker",
            image=image,
            suffix="",
            width=int(photo["width"]),
            height=int(photo["height"]),
            thumbprint=photo["thumbprint"],
            note=_FOREIGN,
        )
        samples.append(sample)
    return tuple(samples) if record["is_complete"] else (*samples, UNRECORDED)
