"""What pseudo data is made from: examples of the object, look-alikes and scenes, and how they are chosen.

An example is a photo with the box of one object in it and, once prepared, that object's mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError, require, unknown
from camoflow.components.imaging.compositing import cut_out
from camoflow.components.imaging.images import Pixels
from camoflow.components.pseudo.example_masks import given_mask
from camoflow.components.support.hashing import digest

DEFAULT_SHOTS = 10
MAX_EXAMPLES = 100  # of each kind
DEFAULT_LABEL = "object"

# A box is a poor example if it is smaller than this, or nearer to the frame than this, in pixels.
_MIN_GOOD_SIDE = 15
_MIN_GOOD_CLEARANCE = 2


@dataclass(frozen=True)
class Materials:
    """What is wanted, what is not, and where.

    Once prepared, every example and look-alike has one box. One whose cut-out failed has no mask, and is never pasted.
    """

    label: str  # of all examples, unless there are `kinds`
    examples: tuple[Sample, ...]
    look_alikes: tuple[Sample, ...]
    scenes: tuple[Sample, ...]  # a prepared scene's mask shows where real objects may be
    kinds: tuple[str, ...] = ()  # if there are several; each example's `category` is then one of them
    # Pictures that came without a box and could not be cut out. Nothing learns from them.
    left_out: tuple[Sample, ...] = ()
    left_out_look_alikes: tuple[Sample, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The names that its examples have."""
        return self.kinds or (self.label,)

    def label_of(self, example: Sample) -> str:
        """What one of its examples is called. Once that is prepared, its box has this label too."""
        return str(example.category) if self.kinds else self.label

    @property
    def blobs(self) -> list[str]:
        """The hashes of all images and masks that it needs."""
        samples = (*self.examples, *self.look_alikes, *self.scenes, *self.left_out, *self.left_out_look_alikes)
        return [blob for sample in samples for blob in sample.blobs]


def choose_scenes(dataset: Dataset, limit: int, examples: Sequence[Sample] = ()) -> tuple[Sample, ...]:
    """Up to `limit` different photos that are not test data, without their labels.

    Those that `examples` were drawn in come first, because the detector learns the examples in their surroundings.
    The others are chosen by hash, so that the choice stays put as a survey grows.
    """
    by_hash = {}
    for sample in dataset.samples:
        if sample.split != "test":
            by_hash[sample.image] = replace(sample, mask=None, boxes=(), split=None)
    if not by_hash:
        raise CamoflowError("All of the scenes are in a test split, which never trains a model.")
    with_examples = {example.image for example in examples}
    chosen = sorted(by_hash, key=lambda image: (image not in with_examples, image))[:limit]
    return tuple(by_hash[image] for image in sorted(chosen))


def choose_label(dataset: Dataset, label: str | None, preferred: str | None = None) -> str:
    """The class that is meant: `label` if it is given, else the dataset's only one, else `preferred`.

    Where the dataset has several labels, it must be one of them. With nothing to go by, it is "object".
    """
    labels = dataset.labels
    if label is not None and labels and label not in labels:
        raise unknown("label", label, labels)
    if label is None and preferred not in labels and len(labels) > 1:
        raise CamoflowError(f"These boxes have several labels: {', '.join(labels)}. Choose one with --label.")
    if label:
        return label
    if len(labels) == 1:
        return labels[0]
    return preferred or DEFAULT_LABEL


def draw_examples(
    dataset: Dataset, label: str | None, shots: int | None, seed: int, *, are_all_meant: bool = False
) -> list[Sample]:
    """Draw examples at random. Boxes that are tiny, or cut by the frame, are drawn only if the others run out.

    Args:
        dataset: Labelled boxes, or photos that are an example each. Its test data is left out.
        label: Only boxes with this label are drawn. None allows any.
        shots: How many to draw. None means up to `DEFAULT_SHOTS` boxes, or up to `MAX_EXAMPLES` photos.
        seed: Decides which.
        are_all_meant: Whether its boxes were made to be examples. `shots` then defaults as for photos.

    Returns:
        Samples with at most one box each.
    """
    require(shots is None or 1 <= shots <= MAX_EXAMPLES, "shots", shots, f"a number from 1 to {MAX_EXAMPLES}")
    offered: Sequence[Sample] = dataset.for_training().samples
    if not offered:
        raise CamoflowError("All of the examples are test data, which never trains a model.")
    if dataset.kind == "boxes":
        offered = _one_sample_per_box(offered, label)
    if len(offered) < (shots or 1):
        of_what = f" of '{label}'" if label else ""
        raise CamoflowError(
            f"There are only {len(offered)} examples{of_what} to draw from; expected {shots or 'at least 1'}."
        )

    shuffled = sorted(offered, key=lambda example: digest(seed, example.image, [box.xyxy for box in example.boxes]))
    good_ones_first = sorted(shuffled, key=_is_poor)
    default_shots = DEFAULT_SHOTS if dataset.kind == "boxes" and not are_all_meant else MAX_EXAMPLES
    return good_ones_first[: shots or default_shots]


def needs_segmenter(materials: Materials, blobs: Blobs) -> bool:
    """Whether any example or look-alike comes without an outline."""
    return any(given_mask(example, blobs) is None for example in (*materials.examples, *materials.look_alikes))


def sprite_of(example: Sample, blobs: Blobs) -> Pixels:
    """A prepared example's object, as a tight RGBA cut-out."""
    sprite = cut_out(load_image(example, blobs), load_mask(example, blobs))
    assert sprite is not None
    return sprite


def _one_sample_per_box(samples: Sequence[Sample], label: str | None) -> list[Sample]:
    examples = []
    for sample in samples:
        for number, box in enumerate(sample.boxes, start=1):
            if label in (None, box.label) and not box.crowd:
                examples.append(replace(sample, name=f"{sample.name}__{number}", boxes=(box,)))
    return examples


def _is_poor(example: Sample) -> bool:
    for box in example.boxes:
        left, top, right, bottom = box.xyxy
        clearance = min(left, top, example.width - right, example.height - bottom)
        if clearance < _MIN_GOOD_CLEARANCE or box.side < _MIN_GOOD_SIDE:
            return True
    return False
