"""What a model may learn from, already split so that validation data never trains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.sample import NEGATIVE, Dataset, Sample, Split
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.errors import CamoflowError


@dataclass(frozen=True)
class TrainingData:
    blobs: Blobs
    train: Sequence[Sample]
    validation: Sequence[Sample]
    # Photos of what the model must leave alone, such as salient objects.
    negatives: Sequence[Sample] = ()
    validation_negatives: Sequence[Sample] = ()
    # The request behind pseudo data.
    examples: Sequence[Sample] = ()
    look_alikes: Sequence[Sample] = ()
    scenes: Sequence[Sample] = ()

    @property
    def seen(self) -> list[Sample]:
        """Each marked with its side, and the negatives with a note."""
        parts: list[tuple[Sequence[Sample], Split, str | None]] = [
            ([*self.train, *self.examples, *self.look_alikes], "train", None),
            (self.validation, "validation", None),
            (self.negatives, "train", NEGATIVE),
            (self.validation_negatives, "validation", NEGATIVE),
        ]
        return [*(replace(s, split=split, note=note) for samples, split, note in parts for s in samples), *self.scenes]


def split_for_training(datasets: Sequence[Dataset], negatives: Dataset | None, blobs: Blobs) -> TrainingData:
    # A generated set repeats the originals that it could not edit.
    usable = (replace(sample, note=None) for dataset in datasets for sample in dataset.for_training().samples)
    samples = list({(s.image, s.mask, s.boxes, s.edits): s for s in usable}.values())
    if not samples:
        raise CamoflowError("All of this data is test data, which never trains a model. Give a training set.")
    train, validation = _two_sides(samples, blobs)
    if not (train and validation):
        raise CamoflowError(
            f"The {len(samples)} samples cannot be split into training and validation data, as they show too few "
            "different scenes. Give at least two."
        )
    if negatives is None:
        examples, look_alikes, scenes = (
            list(dict.fromkeys(sample for dataset in datasets for sample in getattr(dataset, part)))
            for part in ("examples", "look_alikes", "scenes")
        )
        return TrainingData(blobs, train, validation, examples=examples, look_alikes=look_alikes, scenes=scenes)
    if not negatives.for_training().samples:
        raise CamoflowError("All of the salient photos are test data, which never trains a model.")
    return TrainingData(blobs, train, validation, *_two_sides(negatives.for_training().samples, blobs))


def by_photo(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Each photo with its generated variants."""
    photos = defaultdict(list)
    for sample in samples:
        photos[sample.image].append(sample)
    return list(photos.values())


def _two_sides(samples: Sequence[Sample], blobs: Blobs) -> tuple[list[Sample], list[Sample]]:
    if all(sample.split == "validation" for sample in samples):  # someone has chosen to train on a folder of that name
        samples = [replace(sample, split=None) for sample in samples]
    train: list[Sample] = []
    validation: list[Sample] = []
    for sample, held_out in zip(samples, validation_flags(samples), strict=True):
        (validation if held_out else train).append(sample)
    return _without_turned_copies(train, validation, blobs)


def _without_turned_copies(
    train: list[Sample], validation: list[Sample], blobs: Blobs
) -> tuple[list[Sample], list[Sample]]:
    """The split keeps a photo's upright copies on its side. Augmented datasets hold mirrored and turned ones too."""

    def copies_in(samples: list[Sample], originals: list[Sample]) -> set[str]:
        real = [sample for sample in samples if not sample.synthesis]
        twins = copies(real, [sample for sample in originals if not sample.synthesis], blobs)
        return {real[position].image for position in twins.found}

    if any(sample.split == "validation" and not sample.synthesis for sample in validation):
        # As for upright copies, a source's own training folder stays whole.
        leaked = copies_in(validation, train)
        return train, [sample for sample in validation if sample.image not in leaked]
    leaking = copies_in(train, validation)
    return [sample for sample in train if sample.image not in leaking], validation
