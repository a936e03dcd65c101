"""What people said about samples and detections, and what that does to later data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.boxes import corners_of, ious
from camoflow.components.datasets.sample import Box, Dataset, Finding, Sample, identity_of
from camoflow.components.datasets.shards import Built

REJECT, RIGHT, WRONG = "reject", "right", "wrong"
_SAME_OBJECT = 0.5


@dataclass(frozen=True)
class TaggedBox:
    box: Box
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    sample: Sample
    tags: tuple[str, ...] = ()
    boxes: tuple[TaggedBox, ...] = ()  # with the untagged detections that were shown beside the tagged ones


def rejected_identities(reviews: Iterable[Review]) -> set[str]:
    return {review.sample.identity for review in reviews if REJECT in map(str.lower, review.tags)}


def is_rejected(sample: Sample, rejected: set[str]) -> bool:
    """Itself, or any photo that it was made from."""
    photos = [sample.image, *(edit.cutout for edit in sample.edits), sample.synthesis and sample.synthesis.scene]
    return sample.identity in rejected or any(identity_of(photo) in rejected for photo in photos if photo)


def without_rejected(built: Built, rejected: set[str]) -> Built:
    gone = {sample.name for sample in built.dataset.samples if rejected and is_rejected(sample, rejected)}
    if not gone:
        return built
    detail = f"it, or a photo that it was made from, is tagged '{REJECT}'"
    findings = tuple(Finding(name, "set_aside", "rejected_by_reviewer", detail) for name in sorted(gone))
    kept = built.dataset.only(sample for sample in built.dataset.samples if sample.name not in gone)
    counts = built.counts | {"rejected_by_reviewer": len(gone)}
    if "kept" in counts:
        counts |= {"kept": len(kept.samples), "set_aside": counts["set_aside"] + len(gone)}
    return Built(kept, built.findings + findings, max(0, built.reused - len(gone)), counts)


def reviewed_boxes(reviews: Sequence[Review], label: str) -> Dataset:
    """Photos with a verdict on some detection. Right ones are objects, and those without a verdict teach nothing."""
    rejected = rejected_identities(reviews)
    by_photo: dict[str, tuple[Sample, list[TaggedBox]]] = {}
    for review in reviews:
        if not (review.sample.synthesis or is_rejected(review.sample, rejected)):
            mine = (tagged for tagged in review.boxes if tagged.box.label == label)
            by_photo.setdefault(review.sample.image, (review.sample, []))[1].extend(mine)
    samples = []
    for image, (sample, tagged) in sorted(by_photo.items()):
        right, wrong = ([t.box for t in tagged if verdict in map(str.lower, t.tags)] for verdict in (RIGHT, WRONG))
        if right or wrong:
            objects: list[Box] = []
            for box in right:
                if not _is_among(box, [*objects, *wrong]):
                    objects.append(Box(box.xyxy, label))
            undecided = (
                t.box
                for t in tagged
                if not _is_among(t.box, objects) and (t.box in right or not _is_among(t.box, wrong))
            )
            boxes = (*objects, *dict.fromkeys(Box(box.xyxy, label, crowd=True) for box in undecided))
            samples.append(replace(sample, name=image[:16], boxes=boxes, mask=None))
    return Dataset("boxes", tuple(samples))


def _is_among(box: Box, others: Sequence[Box]) -> bool:
    return bool((ious(corners_of([box]), corners_of(others)) > _SAME_OBJECT).any())
