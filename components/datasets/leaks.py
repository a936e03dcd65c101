"""Test samples that a model has already seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.foreign_photos import UNRECORDED, is_foreign
from camoflow.components.datasets.sample import Sample, first_of_each_photo

NO_RECORD = "the model came in a file with no record to check it against"


@dataclass(frozen=True)
class Leaks:
    """By the test sample's name."""

    found: dict[str, str] = field(default_factory=dict)  # with what gave it away
    unchecked: dict[str, str] = field(default_factory=dict)  # with why it could not be checked

    def is_clean(self, name: str) -> bool:
        return name not in self.found and name not in self.unchecked


def find_leaks(test: Sequence[Sample], seen: Sequence[Sample], blobs: Blobs) -> Leaks:
    """Which of the `test` samples show a photo or a pasted object that is among those `seen`."""
    found = {}
    used_photos = {sample.image for sample in seen}
    used_photos |= {edit.cutout for sample in seen for edit in sample.edits if edit.cutout}
    for sample in test:
        if sample.image in used_photos:
            found[sample.name] = "training used this photo"
        elif any(edit.cutout in used_photos for edit in sample.edits if edit.kind == "object"):
            found[sample.name] = "training used its pasted object; generate test sets with --for test"
    # A pseudo image looks like its scene, which is judged as the photo that it is.
    photos = first_of_each_photo([sample for sample in seen if not sample.synthesis])
    twins = copies(test, photos, blobs)
    for position, twin in twins.found.items():
        found[test[position].name] = f"the same photo as training sample {twin.name}"
    unchecked = {}
    for position, twin in twins.undecided.items():
        name = test[position].name
        if name not in found:
            unchecked[name] = f"it has the view of training sample {twin.name}, whose file is gone"
    has_no_record = UNRECORDED in seen
    has_no_names = any(map(is_foreign, seen))  # and only its name links a published variant to its original
    for sample in test:
        if sample.name not in found and (has_no_record or (has_no_names and sample.is_published_variant)):
            unchecked[sample.name] = NO_RECORD
    return Leaks(found=found, unchecked=unchecked)
