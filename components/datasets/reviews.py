"""What people said about samples and detections, and what that does to later data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.built import Built
from camoflow.components.datasets.sample import Dataset, Finding, Sample, identity_of
from camoflow.components.imaging.boxes import free_rectangles, is_among
from camoflow.components.imaging.shapes import Box

REJECT, RIGHT, WRONG = "reject", "right", "wrong"
UNLABELLED = ""  # the label of a drawn box whose class nobody gave
_SAME_OBJECT = 0.5


@dataclass(frozen=True)
class TaggedBox:
    box: Box
    tags: tuple[str, ...]
    drawn: bool = False  # by a person, where the others are a model's or the dataset's

    @property
    def is_marked(self) -> bool:
        """Whether it is a person's work. The other boxes were only shown beside such a one."""
        return bool(self.tags) or self.drawn

    def has_tag(self, tag: str) -> bool:
        return tag in map(str.lower, self.tags)


@dataclass(frozen=True)
class Review:
    sample: Sample
    tags: tuple[str, ...] = ()
    boxes: tuple[TaggedBox, ...] = ()  # with the untagged detections that were shown beside the marked ones

    @property
    def marked_boxes(self) -> tuple[TaggedBox, ...]:
        return tuple(box for box in self.boxes if box.is_marked)

    @property
    def is_empty(self) -> bool:
        return not (self.tags or self.marked_boxes)


@dataclass(frozen=True)
class ReviewChange:
    """What someone added to a sample's review, and what they took back."""

    sample: Sample
    added_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()
    added_boxes: tuple[TaggedBox, ...] = ()
    removed_boxes: tuple[TaggedBox, ...] = ()

    @staticmethod
    def between(before: Review, after: Review) -> "ReviewChange | None":
        """None if people's work is the same in both.

        Untagged detections come with each new verdict, so that they teach nothing. They are never taken back: a
        detection that is no longer shown is still one that nobody judged.
        """
        added_boxes = [box for box in after.marked_boxes if box not in before.boxes]
        removed_boxes = [box for box in before.marked_boxes if box not in after.boxes]
        if added_boxes or removed_boxes:
            added_boxes += [box for box in after.boxes if not box.is_marked]
        change = ReviewChange(
            after.sample,
            added_tags=tuple(tag for tag in after.tags if tag not in before.tags),
            removed_tags=tuple(tag for tag in before.tags if tag not in after.tags),
            added_boxes=tuple(added_boxes),
            removed_boxes=tuple(removed_boxes),
        )
        return None if change == ReviewChange(after.sample) else change

    @property
    def taken_back(self) -> "ReviewChange":
        """This change without what it adds."""
        return replace(self, added_tags=(), added_boxes=())

    def applied_to(self, review: Review | None) -> Review:
        review = review or Review(self.sample)
        tags = (set(review.tags) - set(self.removed_tags)) | set(self.added_tags)
        kept_boxes = [box for box in review.boxes if not self._removes(box)]
        boxes = dict.fromkeys([*kept_boxes, *self.added_boxes])
        return Review(self.sample, tuple(sorted(tags)), tuple(boxes))

    def _removes(self, stored: TaggedBox) -> bool:
        # Two people's verdicts on one box are stored apart, but are shown, and so taken back, as one.
        return stored.is_marked and any(
            stored.box == removed.box and set(stored.tags) <= set(removed.tags) for removed in self.removed_boxes
        )


def merged(reviews: Iterable[Review]) -> dict[str, Review]:
    """All that was said about each sample, by its identity."""
    by_identity: dict[str, Review] = {}
    for review in reviews:
        identity = review.sample.identity
        addition = ReviewChange(review.sample, added_tags=review.tags, added_boxes=review.boxes)
        by_identity[identity] = addition.applied_to(by_identity.get(identity))
    return by_identity


def rejected_identities(reviews: Iterable[Review]) -> set[str]:
    return {review.sample.identity for review in reviews if REJECT in map(str.lower, review.tags)}


def is_rejected(sample: Sample, rejected: set[str]) -> bool:
    """Itself, or any photo that it was made from."""
    return sample.identity in rejected or identity_of(sample.image) in rejected or has_rejected_part(sample, rejected)


def has_rejected_part(sample: Sample, rejected: set[str]) -> bool:
    """Whether an object in it was cut from a rejected photo, or its scene is one."""
    photos = [edit.cutout for edit in sample.edits if edit.cutout]
    if sample.synthesis:
        photos.append(sample.synthesis.scene)
    return any(identity_of(photo) in rejected for photo in photos)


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


def reviewed_boxes(reviews: Sequence[Review], *labels: str) -> Dataset:
    """Photos with a verdict on some box with one of `labels`, as training data.

    Right boxes are objects, and wrong ones background. All the rest of the photo is crowds, which teach nothing.
    """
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
            if tagged.box.label in labels:
                shown[sample.image].append(tagged)
            elif tagged.box.label == UNLABELLED:  # it may be of this class, so it must not become background
                shown[sample.image].append(replace(tagged, tags=()))
    samples = []
    for image, sample in sorted(photos.items()):
        judged = [tagged for tagged in shown[image] if tagged.has_tag(RIGHT) or tagged.has_tag(WRONG)]
        if not judged:
            continue
        boxes = _labels_from(shown[image], labels[0])
        # These overlap, because scoring excuses a prediction only within a single crowd.
        unanswered = free_rectangles([tagged.box for tagged in judged], sample.width, sample.height)
        answers = _answers_from(judged, objects=[box for box in boxes if not box.crowd])
        for label in labels:
            # What is wrong as one kind may be right as another.
            wrong_as_others = [box.xyxy for box in answers if not box.kept and box.label != label]
            boxes += tuple(Box(corners, label, crowd=True) for corners in (*unanswered, *wrong_as_others))
        samples.append(replace(sample, name=image[:16], boxes=boxes, answers=answers, mask=None))
    return Dataset("boxes", tuple(samples))


def _answers_from(judged: Sequence[TaggedBox], objects: Sequence[Box]) -> tuple[Box, ...]:
    wrong = [Box(tagged.box.xyxy, tagged.box.label, kept=False) for tagged in judged if tagged.has_tag(WRONG)]
    return (*objects, *dict.fromkeys(wrong))


def _labels_from(shown: Sequence[TaggedBox], label: str) -> tuple[Box, ...]:
    """One photo's objects, and as crowds the boxes that are undecided."""
    right = [tagged.box for tagged in shown if tagged.has_tag(RIGHT)]
    wrong = [tagged.box for tagged in shown if tagged.has_tag(WRONG)]
    objects: list[Box] = []
    for box in right:
        if not is_among(box, [*objects, *wrong], _SAME_OBJECT):
            objects.append(Box(box.xyxy, box.label))
    undecided = []
    for box in (tagged.box for tagged in shown):
        is_background = box not in right and is_among(box, wrong, _SAME_OBJECT)
        if not (is_background or is_among(box, objects, _SAME_OBJECT)):
            undecided.append(Box(box.xyxy, box.label or label, crowd=True))
    return (*objects, *dict.fromkeys(undecided))
