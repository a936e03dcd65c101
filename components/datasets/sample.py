"""The one record that every format becomes. Nothing downstream knows which layout a sample came in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from camoflow.components.imaging.shapes import Box, Rectangle
from camoflow.components.support.hashing import digest

Split = Literal["train", "validation", "test"]
DatasetKind = Literal["images", "masks", "boxes"]
FindingKind = Literal["repaired", "set_aside", "marked", "fatal"]
Classes = tuple[tuple[int, str], ...]  # each class's number and name, in the order of their numbers

# The notes that code branches on. They are stored with samples, so their words must stay as they are.
NEGATIVE = "negative"
NO_REGION = "no cell beside the object is large enough"
CUT_OUT = "transparent"
EXAMPLE = "example"
MODEL_LABELLED = "model-labelled"


@dataclass(frozen=True, slots=True)
class Edit:
    """One change to a photo, with all it takes to make that change again."""

    kind: Literal["object", "seam"]
    region: Rectangle
    # An RGBA PNG that lies at the region's top left. Alpha is 255 on what was added, 1 where it blends in, else 0.
    patch: str
    generator: str
    seed: int
    prompt: str | None = None
    score: float | None = None
    cutout: str | None = None  # hash of the photo that a pasted object was cut from


@dataclass(frozen=True, slots=True)
class Synthesis:
    """How a pseudo image was made. With its dataset's request and settings, this makes it again."""

    scene: str  # hash of the photo
    region: Rectangle  # the part of the scene that it shows
    seed: int


@dataclass(frozen=True, slots=True)
class Sample:
    name: str  # relative path, without the layout's folders and without a suffix
    image: str  # hash of the photo's file, before any edit
    suffix: str
    width: int
    height: int
    thumbprint: str  # finds resized and recompressed copies
    mask: str | None = None
    boxes: tuple[Box, ...] = ()
    category: str | None = None
    split: Split | None = None
    original: str | None = None  # name of the sample that this one was generated from
    edits: tuple[Edit, ...] = ()
    synthesis: Synthesis | None = None
    note: str | None = None  # one of those above; or in words, why it stayed unedited or was rejected
    void: str | None = None  # hash of a mask of the pixels that its label leaves undecided
    # In a reviewed photo: the boxes that people judged, with `kept` for right. Nothing else is known of it.
    answers: tuple[Box, ...] = ()

    @property
    def is_negative(self) -> bool:
        """Among what a model saw: a photo of what it must leave alone, such as a salient object."""
        return self.note == NEGATIVE

    @property
    def has_no_free_region(self) -> bool:
        """In generated data: it stayed unedited, because its object leaves no room for another."""
        return self.note == NO_REGION

    @property
    def is_cut_out(self) -> bool:
        """Among a request's examples: it came with no background of its own."""
        return self.note == CUT_OUT

    @property
    def is_model_labelled(self) -> bool:
        """Among what a student saw: a photo whose boxes are its teacher's."""
        return self.note == MODEL_LABELLED

    @property
    def can_judge_models(self) -> bool:
        """Neither its pixels nor its labels were generated."""
        return not (self.edits or self.synthesis or self.is_model_labelled)

    @property
    def is_example(self) -> bool:
        """Among what a detector saw: a request's example, whose photo may hold other objects than its one box."""
        return self.note == EXAMPLE or bool(self.mask and self.boxes)

    @property
    def is_published_variant(self) -> bool:
        """One of the authors' Diff-COD images: made from another photo, but stored whole."""
        return self.original is not None and not self.edits

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def blobs(self) -> list[str]:
        """The files that it is made of."""
        masks = [mask for mask in (self.mask, self.void) if mask]
        patches = [edit.patch for edit in self.edits]
        return [self.image, *masks, *patches]

    @property
    def identity(self) -> str:
        """Stands for its pixels, whatever it is called."""
        return identity_of(self.image, self.edits)


@dataclass(frozen=True, slots=True)
class Finding:
    """What was wrong with an input, and what was done about it. `fault` is a code, and `detail` is for people."""

    file: str
    kind: FindingKind
    fault: str
    detail: str


@dataclass(frozen=True)
class Numbering:
    """The ids that a dataset's source gave, for exports to keep. Label files that disagree make an id repeat."""

    classes: Classes = ()  # with those that have no box
    images: dict[str, int | str] = field(default_factory=dict)  # by the sample's name


@dataclass(frozen=True)
class Dataset:
    kind: DatasetKind
    samples: tuple[Sample, ...]
    rejected: tuple[Sample, ...] = ()  # generated candidates, kept only for browsing
    # Pseudo data keeps the request that it answers, because detectors learn from that too.
    examples: tuple[Sample, ...] = ()
    look_alikes: tuple[Sample, ...] = ()
    scenes: tuple[Sample, ...] = ()
    # Ids change nothing that a model learns or is scored on, so they are stored but are no part of the version.
    numbering: Numbering = field(default_factory=Numbering, compare=False)

    @property
    def labels(self) -> list[str]:
        """The classes that have a box, in alphabetical order."""
        return sorted({box.label for sample in self.samples for box in sample.boxes})

    @property
    def all_samples(self) -> tuple[Sample, ...]:
        return (*self.samples, *self.rejected, *self.examples, *self.look_alikes, *self.scenes)

    @property
    def blobs(self) -> set[str]:
        """The files that it is made of."""
        return {blob for sample in self.all_samples for blob in sample.blobs}

    def with_label(self, *labels: str) -> Self:
        """Other classes' boxes become background."""
        samples = []
        for sample in self.samples:
            boxes = tuple(box for box in sample.boxes if box.label in labels)
            answers = tuple(box for box in sample.answers if box.label in labels)
            samples.append(replace(sample, boxes=boxes, answers=answers))
        return self.only(samples)

    def for_training(self) -> Self:
        """Everything but test data. Once some samples are declared training data, the undeclared ones are not."""
        declared = any(sample.split == "train" for sample in self.samples)
        usable = {"train", "validation"} if declared else {None, "validation"}
        return self.only(sample for sample in self.samples if sample.split in usable)

    def for_testing(self) -> Self:
        """The test split if there is one, else everything."""
        return self.only([sample for sample in self.samples if sample.split == "test"] or self.samples)

    def only(self, samples: Iterable[Sample]) -> Self:
        """The same dataset with these samples in place of its own."""
        return replace(self, samples=tuple(samples))


def first_of_each_photo(samples: Sequence[Sample]) -> list[Sample]:
    """Of samples that share a photo's file, such as its generated variants, only the first."""
    # Earlier samples are written last, so they win.
    return list({sample.image: sample for sample in reversed(samples)}.values())


def identity_of(image: str, edits: Iterable[Edit] = ()) -> str:
    """Stands for the pixels of the photo with the hash `image`, after `edits`."""
    return digest(image, [(edit.patch, edit.region) for edit in edits])[:32]


def some_of_each(findings: Iterable[Finding], limit: int) -> list[Finding]:
    """The first few of each fault, so that a common one hides no other."""
    by_fault = defaultdict(list)
    for finding in findings:
        by_fault[finding.fault].append(finding)
    return [finding for alike in by_fault.values() for finding in alike[:limit]]
