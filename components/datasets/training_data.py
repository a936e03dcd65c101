"""What a model may learn from, already split so that validation data never trains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.sample import EXAMPLE, NEGATIVE, Dataset, Sample, Split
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
        """Each marked with its side, and the negatives and examples with a note."""

        def marked(samples: Sequence[Sample], split: Split, note: str | None = None) -> list[Sample]:
            return [replace(sample, split=split, note=note or _lasting_note(sample)) for sample in samples]

        return [
            *marked(self.train, "train"),
            *marked([*self.examples, *self.look_alikes], "train", note=EXAMPLE),
            *marked(self.validation, "validation"),
            *marked(self.negatives, "train", note=NEGATIVE),
            *marked(self.validation_negatives, "validation", note=NEGATIVE),
            *self.scenes,
        ]


def split_for_training(datasets: Sequence[Dataset], negatives: Dataset | None, blobs: Blobs) -> TrainingData:
    """Join datasets, leave out their test data, and split the rest into training and validation data.

    Args:
        datasets: What the model learns to find.
        negatives: Photos of what it must leave alone, if there are any.
        blobs: Where their files are.
    """
    samples = _distinct_training_samples(datasets)
    if not samples:
        raise CamoflowError("All of this data is test data, which never trains a model. Give a training set.")
    train, validation = _two_sides(samples, blobs)
    if not (train and validation):
        raise CamoflowError(
            f"The {len(samples)} samples cannot be split into training and validation data, as they show too few "
            "different scenes. Give at least two."
        )
    if negatives is None:
        return TrainingData(
            blobs=blobs,
            train=train,
            validation=validation,
            examples=_once_each(dataset.examples for dataset in datasets),
            look_alikes=_once_each(dataset.look_alikes for dataset in datasets),
            scenes=_once_each(dataset.scenes for dataset in datasets),
        )
    usable_negatives = negatives.for_training().samples
    if not usable_negatives:
        raise CamoflowError("All of the salient photos are test data, which never trains a model.")
    training_negatives, validation_negatives = _two_sides(usable_negatives, blobs)
    return TrainingData(
        blobs=blobs,
        train=train,
        validation=validation,
        negatives=training_negatives,
        validation_negatives=validation_negatives,
    )


def by_photo(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Each photo with its generated variants."""
    photos = defaultdict(list)
    for sample in samples:
        photos[sample.image].append(sample)
    return list(photos.values())


def _distinct_training_samples(datasets: Sequence[Dataset]) -> list[Sample]:
    """A generated set repeats the originals that it could not edit, and those must count once."""
    by_content = {}
    for dataset in datasets:
        for sample in dataset.for_training().samples:
            content = (sample.image, sample.mask, sample.boxes, sample.edits)
            by_content[content] = replace(sample, note=_lasting_note(sample))
    return list(by_content.values())


def _lasting_note(sample: Sample) -> str | None:
    """The other notes say something only within the dataset that a sample came from."""
    return sample.note if sample.is_model_labelled else None


def _once_each(groups: Iterable[Sequence[Sample]]) -> list[Sample]:
    return list(dict.fromkeys(chain.from_iterable(groups)))


def _two_sides(samples: Sequence[Sample], blobs: Blobs) -> tuple[list[Sample], list[Sample]]:
    if all(sample.split == "validation" for sample in samples):
        # Someone has chosen to train on a folder of that name.
        samples = [replace(sample, split=None) for sample in samples]
    train: list[Sample] = []
    validation: list[Sample] = []
    for sample, held_out in zip(samples, validation_flags(samples), strict=True):
        side = validation if held_out else train
        side.append(sample)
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
