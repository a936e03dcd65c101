"""A request's examples: each is a photo, the box of one object in it, and that object's mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import CUT_OUT, Dataset, Sample
from camoflow.components.errors import CamoflowError, require, unknown
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import composite, cut_out
from camoflow.components.imaging.images import Mask, Pixels, decode_image
from camoflow.components.imaging.masks import bounding_box, encode_mask
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.sheets import contact_sheet
from camoflow.components.support.hashing import digest

DEFAULT_SHOTS = 10
MAX_EXAMPLES = 100
MIN_SIDE = 4
_COMFORTABLE_SIDE = 36  # pixels; smaller objects are enlarged towards this
_MAX_ZOOM = 1.5

# Photos, each with the object's box or None if it is the photo's subject, to masks.
Segment = Callable[[Sequence[tuple[Pixels, Box | None]]], list[Mask]]


@dataclass(frozen=True)
class Request:
    """What is wanted, what is not, and where. Once prepared, every sample has a mask."""

    label: str
    examples: tuple[Sample, ...]
    look_alikes: tuple[Sample, ...]
    scenes: tuple[Sample, ...]  # a prepared scene's mask shows where real objects may be

    @property
    def blobs(self) -> list[str]:
        return [blob for sample in (*self.examples, *self.look_alikes, *self.scenes) for blob in sample.blobs]


def choose_scenes(dataset: Dataset, limit: int) -> tuple[Sample, ...]:
    """Without their labels, and chosen by hash so that the choice stays put as a survey grows."""
    usable = [replace(s, mask=None, boxes=(), split=None) for s in dataset.samples if s.split != "test"]
    if not usable:
        raise CamoflowError("All of the scenes are in a test split, which never trains a model.")
    return tuple(sorted({scene.image: scene for scene in usable}.values(), key=lambda scene: scene.image)[:limit])


def choose_label(dataset: Dataset, label: str | None, preferred: str | None = None) -> str:
    """The class that is meant: the one given, else `preferred`, else the only one."""
    labels = dataset.labels
    if label is not None and labels and label not in labels:
        raise unknown("label", label, labels)
    if label is None and preferred not in labels and len(labels) > 1:
        raise CamoflowError(f"These boxes have several labels: {', '.join(labels)}. Choose one with --label.")
    return label or (labels[0] if len(labels) == 1 else preferred or "object")


def draw_examples(dataset: Dataset, label: str | None, shots: int | None, seed: int) -> list[Sample]:
    """Boxes of `label` (of any label, for None), or whole photos. Each sample has at most one box."""
    require(shots is None or 1 <= shots <= MAX_EXAMPLES, "shots", shots, f"a number from 1 to {MAX_EXAMPLES}")
    offered = dataset.for_training().samples
    if not offered:
        raise CamoflowError("All of the examples are test data, which never trains a model.")
    if dataset.kind == "boxes":
        offered = tuple(
            replace(sample, name=f"{sample.name}__{number}", boxes=(box,))
            for sample in offered
            for number, box in enumerate(sample.boxes, start=1)
            if label in (None, box.label) and not box.crowd
        )
    if not offered or len(offered) < (shots or 0):
        raise CamoflowError(f"There are only {len(offered)} examples to draw from; expected {shots or 'at least 1'}.")
    shuffled = sorted(offered, key=lambda s: (_is_poor(s), digest(seed, s.image, [box.xyxy for box in s.boxes])))
    return shuffled[: shots or (DEFAULT_SHOTS if dataset.kind == "boxes" else MAX_EXAMPLES)]


def with_masks(examples: Sequence[Sample], label: str, blobs: Blobs, segment: Segment) -> tuple[Sample, ...]:
    """Use the mask, outline or transparency that an example has, and `segment` the rest."""
    masks, notes = map(list, zip(*(_given_mask(example, blobs) for example in examples), strict=True))
    missing = [position for position, mask in enumerate(masks) if mask is None]
    prompts = [(load_image(examples[p], blobs), next(iter(examples[p].boxes), None)) for p in missing]
    for position, mask in zip(missing, segment(prompts) if prompts else [], strict=True):
        masks[position] = mask
    finished = []
    for example, mask, note in zip(examples, masks, notes, strict=True):
        edges = bounding_box(mask)
        if edges is None or Box(edges, label).side < MIN_SIDE:
            raise CamoflowError(f"No object was found in the example '{example.name}'. Remove it, or crop it tighter.")
        box = Box(example.boxes[0].xyxy if example.boxes else edges, label)
        finished.append(replace(example, mask=blobs.add(encode_mask(mask)), boxes=(box,), split=None, note=note))
    return tuple(finished)


def needs_segmenter(request: Request, blobs: Blobs) -> bool:
    return any(_given_mask(example, blobs)[0] is None for example in (*request.examples, *request.look_alikes))


def sprite_of(example: Sample, blobs: Blobs) -> Pixels:
    sprite = cut_out(load_image(example, blobs), load_mask(example, blobs))
    assert sprite is not None
    return sprite


def zoom_for(examples: Sequence[Sample]) -> float:
    """How much a detector enlarges the scenes."""
    typical = np.median([example.boxes[0].side for example in examples])
    return round(float(np.clip(_COMFORTABLE_SIDE / typical, 1, _MAX_ZOOM)) * 4) / 4


def examples_sheet(examples: Sequence[Sample], blobs: Blobs) -> Pixels:
    """Each example as given, and beside it as cut out."""
    pictures = []
    for example in examples:
        left, top, right, bottom = map(round, example.boxes[0].xyxy)
        margin = round(example.boxes[0].side / 4)
        image = load_image(example, blobs)
        around = image[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
        sprite = sprite_of(example, blobs)
        pictures += [around, composite(np.full_like(sprite[..., :3], 200), sprite)]
    return contact_sheet(pictures, 10, 140, [text for example in examples for text in (example.stem, "cut out")])


def _is_poor(example: Sample) -> bool:
    """A box that the frame cuts, or a speck, is drawn only when there are too few others."""
    return any(
        min(*box.xyxy[:2], example.width - box.xyxy[2], example.height - box.xyxy[3]) < 2 or box.side < 15
        for box in example.boxes
    )


def _given_mask(example: Sample, blobs: Blobs) -> tuple[Any, str | None]:
    if example.mask:
        return load_mask(example, blobs), None
    for box in example.boxes:
        is_oriented_box = len(box.polygons) == 1 and len(box.polygons[0]) <= 10
        return None if is_oriented_box else shape_mask(box, example.width, example.height), None
    opaque = decode_image(blobs.read(example.image), "RGBA")[..., 3] > 127
    return (None, None) if opaque.all() else (opaque, CUT_OUT)
