"""Test samples that a model has already seen."""

from collections.abc import Sequence

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.sample import Sample


def find_leaks(test: Sequence[Sample], seen: Sequence[Sample], blobs: Blobs) -> dict[str, str]:
    """Test sample's name → what gave it away."""
    leaks = {}
    cutouts = {edit.cutout for sample in seen for edit in sample.edits} | {sample.image for sample in seen}
    cutouts.discard(None)
    for sample in test:
        if sample.image in cutouts:
            leaks[sample.name] = "training used this photo"
        elif any(edit.cutout in cutouts for edit in sample.edits if edit.kind == "object"):
            leaks[sample.name] = "training used its pasted object; generate test sets with --for test"
    # A pseudo image looks like its scene, which is judged as the photo that it is.
    photos = list({sample.image: sample for sample in reversed(seen) if not sample.synthesis}.values())
    for position, twin in copies(test, photos, blobs).items():
        leaks[test[position].name] = f"the same photo as training sample {twin.name}"
    return leaks
