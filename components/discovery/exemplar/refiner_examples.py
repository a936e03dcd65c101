"""What the refiner trains on: views around boxes that were knocked out of place, as a proposal is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import each_on_device
from camoflow.components.discovery.exemplar.refiner import Refiner, cut_view, edges_within, view_regions
from camoflow.components.discovery.exemplar.training_examples import held
from camoflow.components.discovery.turning import ALL_TURNS, turned
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.model import Batch, Example
from camoflow.components.support.threads import batches, in_threads

# Standard deviations: of the centre, as a share of the side; and of the logarithm of the size, and of each side's.
_CENTRE_NOISE = 0.11
_SIZE_NOISE = 0.15
_VIEWS_AT_ONCE = 36


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """A box in a photo, and what is known of it."""

    sample: Sample
    xyxy: Floats
    is_object: bool = True
    has_edges: bool = True  # whether the corners are true, and not a model's guess


def some_of(lessons: Sequence[Lesson], count: int, rng: np.random.Generator, max_repeats: int = 1) -> list[Lesson]:
    """Up to `count` lessons at random. All are used once before any is used again."""
    shuffled = [lessons[index] for index in rng.permutation(len(lessons)).tolist()]
    return (shuffled * max_repeats)[:count]


def refiner_examples(lessons: Sequence[Lesson], refiner: Refiner, blobs: Blobs) -> list[Example]:
    """One example for each lesson. They are encoded now, and kept in memory."""
    by_photo = defaultdict(list)
    for lesson in lessons:
        by_photo[lesson.sample.image].append(lesson)
    views = [view for views in in_threads(partial(_views_of_photo, blobs), by_photo.values()) for view in views]

    def encode(group: list[tuple[Pixels, Batch]]) -> list[Tensor]:
        return list(map(held, refiner.encode([pixels for pixels, _ in group])))

    groups = list(batches(views, _VIEWS_AT_ONCE))
    encoded = each_on_device(encode, groups, refiner.position.device, "Encoding enlarged boxes")
    examples: list[Example] = []
    for group, features in zip(groups, encoded, strict=True):
        for (_, targets), features_hwc in zip(group, features, strict=True):
            examples.append(partial(_example, features_hwc, targets))
    return examples


def _views_of_photo(blobs: Blobs, lessons: Sequence[Lesson]) -> list[tuple[Pixels, Batch]]:
    sample = lessons[0].sample
    image = load_image(sample, blobs)
    rng = np.random.default_rng(int(sample.image[:8], 16))
    true_xyxy = np.array([lesson.xyxy for lesson in lessons])
    regions = view_regions(_jittered(true_xyxy, rng))
    views = []
    for lesson, region, edges in zip(lessons, regions, edges_within(regions, true_xyxy), strict=True):
        pixels, turned_edges = turned(cut_view(image, region), edges[None], int(rng.integers(ALL_TURNS)), side=1)
        targets = {
            "edges": turned_edges[0].astype(np.float32),
            "is_object": lesson.is_object,
            "has_edges": lesson.is_object and lesson.has_edges,
        }
        views.append((pixels, targets))
    return views


def _jittered(xyxy: Floats, rng: np.random.Generator) -> Floats:
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 + rng.normal(0, _CENTRE_NOISE, sizes.shape) * sizes
    sizes = sizes * np.exp(rng.normal(0, _SIZE_NOISE, (len(sizes), 1)) + rng.normal(0, _SIZE_NOISE, sizes.shape))
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _example(features_hwc: Tensor, targets: Batch, rng: np.random.Generator) -> Batch:
    return {"features": features_hwc, **targets}
