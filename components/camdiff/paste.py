"""The `paste` generator, for people with no GPU: cut-outs from any dataset with masks."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from camoflow.components.camdiff.generation import Job, Result, Side, make_patch, sides_of
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Dataset, Edit, Sample
from camoflow.components.datasets.splits import view_groups
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.compositing import (
    BLEND_MARGIN,
    MIN_VISIBLE_CHANGE,
    alpha_of,
    at_most,
    colours_of,
    composite,
    cut_out,
    feather,
    fit_within,
    is_blank,
    texture_in_shape,
)
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Rectangle, size_of, slices
from camoflow.components.support.hashing import digest, fraction_from, seed_from
from camoflow.components.support.threads import in_threads

TEST_SHARE = 0.2
MAX_SPRITE_SIDE = 1024
ATTEMPTS = 5


class PasteGenerator:
    shard_size = 128

    def __init__(self, settings: PasteSettings, objects: Dataset, blobs: Blobs) -> None:
        if objects.kind != "masks":
            raise CamoflowError("The objects to paste need masks, and this dataset has none.")
        self.settings = settings
        self.blobs = blobs
        self.pools = cutout_pools(objects, blobs)
        self.fingerprint = digest("paste", {side: [(s.image, s.mask) for s in p] for side, p in self.pools.items()})
        self._sprite = lru_cache(maxsize=256)(self._load_sprite)

    def run(self, jobs: Sequence[Job]) -> Iterator[Result]:
        for side in {job.side for job in jobs}:
            if not self.pools[side]:
                raise CamoflowError(
                    f"The objects dataset leaves no cut-out for {side} images. Training, validation and test images "
                    "never share one, so give at least three different photos, not all of them in a test folder."
                )
        return in_threads(self._paste, jobs)

    def _paste(self, job: Job) -> Result:
        result = Result()
        regions = job.regions(self.settings, self.blobs)
        if not regions:
            return result
        image = load_image(job.source, self.blobs)
        count = self.settings.objects_per_image
        for number, region in enumerate(regions[:count]):
            for attempt in range(ATTEMPTS):
                edit, change = self._edit(image, region, job.side, seed_from(job.seed, number, attempt))
                if change >= MIN_VISIBLE_CHANGE:
                    result.edits.append(edit)
                    break
                result.rejected.append((edit, "the cut-out is blank or cannot be told from the background"))
        if result.edits and len(regions) > count and fraction_from(job.seed, "seam") < self.settings.seam_controls:
            texture = image[slices(regions[0])]
            edit, change = self._edit(image, regions[count], job.side, seed_from(job.seed, "seam"), texture)
            if change >= MIN_VISIBLE_CHANGE:
                result.edits.append(edit)
        return result

    def _edit(
        self, image: Pixels, region: Rectangle, side: Side, seed: int, seam_texture: Pixels | None = None
    ) -> tuple[Edit, float]:
        rng = np.random.default_rng(seed)
        width, height = size_of(region)

        def misfit(donor: Sample) -> float:
            rows, columns = self._sprite(donor).shape[:2]
            return abs(math.log(columns / rows * height / width))

        # A tall object in a wide region would come out too small to be salient.
        donor = min((self.pools[side][i] for i in rng.integers(len(self.pools[side]), size=2)), key=misfit)
        sprite = self._sprite(donor)
        scale = rng.uniform(0.85, 1)
        sprite = fit_within(sprite, (width - 2 * BLEND_MARGIN) * scale, (height - 2 * BLEND_MARGIN) * scale)
        if rng.random() < 0.5:
            sprite = cv2.flip(sprite, 1)
        sprite = feather(sprite if seam_texture is None else texture_in_shape(alpha_of(sprite), seam_texture))
        left = region[0] + int(rng.integers(width - sprite.shape[1] + 1))
        top = region[1] + int(rng.integers(height - sprite.shape[0] + 1))
        placed = (left, top, left + sprite.shape[1], top + sprite.shape[0])
        background = image[slices(placed)]
        alpha, blended = alpha_of(sprite), composite(background, sprite)
        solid = alpha > 127
        difference = sum(cv2.mean(cv2.absdiff(colours_of(sprite), background), solid.view(np.uint8))) / 3
        change = 0 if is_blank(blended, solid) else difference
        patch = make_patch(blended, alpha, self.blobs)
        if seam_texture is not None:
            return Edit("seam", placed, patch, "paste", seed, cutout=donor.image), change
        return Edit("object", placed, patch, "paste", seed, donor.category, round(change / 255, 4), donor.image), change

    def _load_sprite(self, donor: Sample) -> Pixels:
        sprite = cut_out(load_image(donor, self.blobs), load_mask(donor, self.blobs))
        if sprite is None:
            return np.zeros((1, 1, 4), np.uint8)
        return at_most(sprite, MAX_SPRITE_SIDE)


def cutout_pools(objects: Dataset, blobs: Blobs) -> dict[Side, list[Sample]]:
    """Disjoint photos for training, validation and test images. With no test split, a fifth by hash is reserved."""
    test = [sample for sample in objects.samples if sample.split == "test"]
    rest = objects.for_training().samples
    if test:
        leaks = find_leaks(test, rest, blobs)
        test = [sample for sample in test if leaks.is_clean(sample.name)]
    sides = sides_of(objects.only(rest))
    if not test:
        groups = view_groups(rest)
        draws = {g: fraction_from("test", g) for g, side in zip(groups, sides, strict=True) if side == "train"}
        ranked = sorted(draws, key=draws.__getitem__)
        reserved = {group for group in ranked[:-1] if draws[group] < TEST_SHARE or group == ranked[0]}
        sides = ["test" if group in reserved else side for group, side in zip(groups, sides, strict=True)]
    pools: dict[Side, list[Sample]] = {"train": [], "validation": [], "test": test}
    for sample, side in zip(rest, sides, strict=True):
        pools[side].append(sample)
    return pools
