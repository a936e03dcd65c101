"""What people said about samples and detections, and what that does to later data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.built import Built
from camoflow.components.datasets.sample import Dataset, Finding, Sample, identity_of
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.shapes import Box

REJECT, RIGHT, WRONG = "reject", "right", "wrong"
UNLABELLED = ""  # the label of a drawn box whose class nobody gave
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

    @property
    def is_empty(self) -> bool:
        return not (self.tags or self.boxes)


@dataclass(frozen=True)
class ReviewChange:
    """What someone added to a sample's review, and what they took back."""

    sample: Sample
    added_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()
    added_boxes: tuple[TaggedBox, ...] = ()
    removed_boxes: tuple[TaggedBox, ...] = ()

    @staticmethod
    def between(before: Review | None, after: Review | None) -> "ReviewChange | None":
        """None if they say the same."""
        either = after or before
        if either is None:
            return None
        before, after = before or Review(either.sample), after or Review(either.sample)
        # With a new verdict come the untagged detections that were shown beside it, so that they teach nothing.
        boxes_changed = set(before.boxes) != set(after.boxes)
        change = ReviewChange(
            either.sample,
            added_tags=tuple(tag for tag in after.tags if tag not in before.tags),
            removed_tags=tuple(tag for tag in before.tags if tag not in after.tags),
            added_boxes=tuple(
                box for box in after.boxes if box not in before.boxes or (boxes_changed and not box.tags)
            ),
            removed_boxes=tuple(box for box in before.boxes if box not in after.boxes),
        )
        return None if change == ReviewChange(either.sample) else change

    def applied_to(self, review: Review | None) -> Review:
        review = review or Review(self.sample)
        tags = (set(review.tags) - set(self.removed_tags)) | set(self.added_tags)
        kept_boxes = [box for box in review.boxes if box not in self.removed_boxes]
        boxes = tuple(dict.fromkeys([*kept_boxes, *self.added_boxes]))
        return Review(self.sample, tuple(sorted(tags)), boxes if any(box.tags for box in boxes) else ())


def rejected_identities(reviews: Iterable[Review]) -> set[str]:
    return {review.sample.identity for review in reviews if REJECT in map(str.lower, review.tags)}


def is_rejected(sample: Sample, rejected: set[str]) -> bool:
    """Itself, or any photo that it was made from."""
    photos = [sample.image, *(edit.cutout for edit in sample.edits), sample.synthesis and sample.synthesis.scene]
    return sample.identity in rejected or any(identity_of(photo) in rejected for photo in photos if photo)


def usable_part(dataset: Dataset, rejected: set[str]) -> Dataset:
    """`dataset` without what is rejected, for a version that was stored before it was reviewed."""
    if not rejected:
        return dataset

    def usable(samples: Sequence[Sample]) -> tuple[Sample, ...]:
        return tuple(sample for sample in samples if not is_rejected(sample, rejected))

    return replace(
        dataset,
        samples=usable(dataset.samples),
        examples=usable(dataset.examples),
        look_alikes=usable(dataset.look_alikes),
        scenes=usable(dataset.scenes),
    )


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
    photos: dict[str, Sample] = {}
    shown: defaultdict[str, list[TaggedBox]] = defaultdict(list)
    for review in reviews:
        sample = review.sample
        if sample.synthesis or is_rejected(sample, rejected):
            continue
        photos.setdefault(sample.image, sample)
        for tagged in review.boxes:
            left, top, right, bottom = tagged.box.xyxy
            if right <= left or bottom <= top:
                continue
            if tagged.box.label == label:
                shown[sample.image].append(tagged)
            elif tagged.box.label == UNLABELLED:  # it may be of this class, so it must not become background
                shown[sample.image].append(replace(tagged, tags=()))
    samples = []
    for image, sample in sorted(photos.items()):
        if (boxes := _labels_from(shown[image], label)) is not None:
            samples.append(replace(sample, name=image[:16], boxes=boxes, mask=None))
    return Dataset("boxes", tuple(samples))


def _labels_from(shown: Sequence[TaggedBox], label: str) -> tuple[Box, ...] | None:
    """One photo's objects, and as crowds the boxes that are undecided. None if no box has a verdict."""
    right = [tagged.box for tagged in shown if RIGHT in map(str.lower, tagged.tags)]
    wrong = [tagged.box for tagged in shown if WRONG in map(str.lower, tagged.tags)]
    if not (right or wrong):
        return None
    objects: list[Box] = []
    for box in right:
        if not _is_among(box, [*objects, *wrong]):
            objects.append(Box(box.xyxy, label))
    undecided = []
    for box in (tagged.box for tagged in shown):
        is_background = box not in right and _is_among(box, wrong)
        if not (is_background or _is_among(box, objects)):
            undecided.append(Box(box.xyxy, label, crowd=True))
    return (*objects, *dict.fromkeys(undecided))


def _is_among(box: Box, others: Sequence[Box]) -> bool:
    return bool((ious(corners_of([box]), corners_of(others)) > _SAME_OBJECT).any())
