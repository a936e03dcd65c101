"""What a model may learn from, already split so that validation data never trains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.sample import Dataset, Sample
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

    @property
    def seen(self) -> list[Sample]:
        return [*self.train, *self.validation, *self.negatives, *self.validation_negatives]


def split_for_training(datasets: Sequence[Dataset], negatives: Dataset | None, blobs: Blobs) -> TrainingData:
    # A generated set repeats the originals that it could not edit.
    usable = (replace(sample, note=None) for dataset in datasets for sample in dataset.for_training().samples)
    samples = list({(s.image, s.mask, s.edits): s for s in usable}.values())
    if not samples:
        raise CamoflowError("All of this data is test data, which never trains a model. Give a training set.")
    train, validation = _two_sides(samples)
    if not (train and validation):
        raise CamoflowError(
            f"The {len(samples)} samples cannot be split into training and validation data, as they show too few "
            "different scenes. Give at least two."
        )
    if negatives is None:
        return TrainingData(blobs, train, validation)
    if not negatives.for_training().samples:
        raise CamoflowError("All of the salient photos are test data, which never trains a model.")
    return TrainingData(blobs, train, validation, *_two_sides(negatives.for_training().samples))


def by_photo(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Each photo with its generated variants."""
    photos = defaultdict(list)
    for sample in samples:
        photos[sample.image].append(sample)
    return list(photos.values())


def _two_sides(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    sides: tuple[list[Sample], list[Sample]] = ([], [])
    for sample, held_out in zip(samples, validation_flags(samples), strict=True):
        sides[held_out].append(sample)
    return sides
