"""The one record that every format becomes. Nothing downstream knows which layout a sample came in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from camoflow.components.hashing import digest

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive
Split = Literal["train", "validation", "test"]
DatasetKind = Literal["images", "masks"]
FindingKind = Literal["repaired", "set_aside", "marked", "fatal"]


@dataclass(frozen=True, slots=True)
class Box:
    """An object, in pixels of the decoded image. Predictions carry a score, and whether it passed the threshold."""

    xyxy: tuple[float, float, float, float]
    label: str
    score: float | None = None
    kept: bool = True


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
class Sample:
    name: str  # relative path, without the layout's folders and without a suffix
    image: str  # hash of the photo's file, before any edit
    suffix: str
    width: int
    height: int
    thumbprint: str  # finds resized and recompressed copies
    mask: str | None = None
    category: str | None = None
    split: Split | None = None
    original: str | None = None  # name of the sample that this one was generated from
    edits: tuple[Edit, ...] = ()
    note: str | None = None  # why it stayed unedited, or why it was rejected

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def identity(self) -> str:
        """Stands for its pixels, whatever it is called."""
        return digest(self.image, [(edit.patch, edit.region) for edit in self.edits])[:32]


@dataclass(frozen=True, slots=True)
class Finding:
    file: str
    kind: FindingKind
    fault: str
    detail: str


@dataclass(frozen=True)
class Dataset:
    kind: DatasetKind
    samples: tuple[Sample, ...]
    rejected: tuple[Sample, ...] = ()  # generated candidates, kept only for browsing

    def for_training(self) -> Self:
        """Everything but test data. Once some samples are declared training data, the undeclared ones are not."""
        declared = any(sample.split == "train" for sample in self.samples)
        usable = {"train", "validation"} if declared else {None, "validation"}
        return self.only(sample for sample in self.samples if sample.split in usable)

    def for_testing(self) -> Self:
        """The test split if there is one, else everything."""
        return self.only([sample for sample in self.samples if sample.split == "test"] or self.samples)

    def only(self, samples: Iterable[Sample]) -> Self:
        return replace(self, samples=tuple(samples))
