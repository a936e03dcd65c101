"""From a request to a dataset of pseudo images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial

import cv2
import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.built import Built
from camoflow.components.datasets.duplicates import thumbprint
from camoflow.components.datasets.sample import Dataset, Sample, Split, Synthesis
from camoflow.components.datasets.splits import VALIDATION_SHARE, validation_flags
from camoflow.components.imaging.boxes import box_of_mask
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Pixels, encode_jpeg
from camoflow.components.pseudo.request import Materials, sprite_of
from camoflow.components.pseudo.scale import zoom_for
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise
from camoflow.components.support.hashing import digest, seed_from
from camoflow.components.support.resumable import Journal, Work, run_in_shards
from camoflow.components.support.source_code import code_fingerprint
from camoflow.components.support.threads import in_threads

_MIN_VALIDATION_IMAGES = 4
_SPRITE_DETAIL = 4  # a cut-out keeps this many times the detail that a detector sees, for close-ups
# These choose the jobs, or made the masks that prepared materials hold. So they decide nothing further.
_SETTINGS_OUTSIDE_THE_KEY = ("images", "max_scenes", "backbone", "segmenter")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One pseudo image that is to be made."""

    name: str
    scene: Sample
    split: Split
    seed: int


def generate(
    materials: Materials,
    settings: PseudoSettings,
    blobs: Blobs,
    seed: int = 0,
    journal: Journal[Sample] | None = None,
    run: Work[Job, Sample] | None = None,
) -> Built:
    """Paste a request's examples into its scenes.

    Args:
        materials: They have been through `prepare`.
        settings: How many images to make, and how.
        blobs: Holds the materials' images, and gets the new ones.
        seed: Each image's own seed comes from this and from its name.
        journal: Keeps finished images, so that a later call makes only those that are missing.
        run: Does the work of `painter` elsewhere, such as in other processes.

    Returns:
        The pseudo images with their boxes, in a dataset that also keeps the materials.
    """
    jobs = {digest(repr(job)): job for job in _jobs(materials.scenes, settings.images, seed)}
    samples, reused = run_in_shards(jobs, run or painter(materials, settings, blobs), journal, "Pasting")
    dataset = Dataset(
        kind="boxes",
        samples=tuple(samples),
        examples=materials.examples,
        look_alikes=materials.look_alikes,
        scenes=materials.scenes,
    )
    counts = {
        "examples": len(materials.examples),
        "scenes": len(materials.scenes),
        "boxes": sum(len(sample.boxes) for sample in samples),
    }
    return Built(dataset=dataset, findings=(), reused=len(reused), counts=counts)


def generation_key(materials: Materials, settings: PseudoSettings, seed: int) -> str:
    """Stands for all that decides a pseudo image, apart from its job."""

    def identities(samples: Sequence[Sample]) -> list[object]:
        return [(sample.image, sample.mask, repr(sample.boxes)) for sample in samples]

    objects = [identities(materials.examples), identities(materials.look_alikes)]
    decisive = {name: value for name, value in asdict(settings).items() if name not in _SETTINGS_OUTSIDE_THE_KEY}
    return digest("pseudo", code_fingerprint(painter), materials.label, objects, decisive, seed)


def painter(materials: Materials, settings: PseudoSettings, blobs: Blobs) -> Work[Job, Sample]:
    """A function that makes the image of each job it is given, in threads, and adds it to `blobs`."""
    sprites = sprites_of(materials, settings, blobs)

    @lru_cache(maxsize=4)
    def load_scene(sample: Sample) -> Scene:
        return Scene(pixels=load_image(sample, blobs), suspects=load_mask(sample, blobs))

    def paint(job: Job) -> Sample:
        image = synthesise(load_scene(job.scene), sprites, settings, np.random.default_rng(job.seed))
        boxes = [box_of_mask(mask, label) for mask, label in image.objects]
        return Sample(
            name=job.name,
            # Photos are JPEGs too, and compression gives scene and object the same grain.
            image=blobs.add(encode_jpeg(image.pixels)),
            suffix=".jpg",
            width=settings.side,
            height=settings.side,
            thumbprint=thumbprint(cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY)),
            boxes=tuple(box for box in boxes if box is not None),
            split=job.split,
            synthesis=Synthesis(scene=job.scene.image, region=image.region, seed=job.seed),
        )

    return partial(in_threads, paint)


def sprites_of(materials: Materials, settings: PseudoSettings, blobs: Blobs) -> Sprites:
    """The cut-outs of examples and look-alikes that have masks, no larger than pasting can use."""

    zoom = zoom_for(materials.examples, materials.scenes)
    resolution = min(1.0, _SPRITE_DETAIL * zoom)

    def cut_outs(examples: Sequence[Sample]) -> list[Pixels]:
        sprites = (sprite_of(example, blobs) for example in examples if example.mask)
        shrunk = (at_most(sprite, math.ceil(max(sprite.shape) * resolution)) for sprite in sprites)
        return [at_most(sprite, 2 * settings.side) for sprite in shrunk]

    return Sprites(
        objects=cut_outs(materials.examples),
        labels=[example.boxes[0].label for example in materials.examples if example.mask],
        look_alikes=cut_outs(materials.look_alikes),
        zoom=zoom,
        resolution=resolution,
    )


def split_evenly(total: int, parts: int) -> list[int]:
    """So many whole numbers that add up to `total` and differ by at most 1, the larger ones first."""
    return [total // parts + (part < total % parts) for part in range(parts)]


def _jobs(scenes: Sequence[Sample], images: int, seed: int) -> Iterator[Job]:
    """Validation images have scenes of their own, unless there is only one scene."""
    train_scenes: list[Sample] = []
    validation_scenes: list[Sample] = []
    for scene, is_held_out in zip(scenes, validation_flags(scenes), strict=True):
        (validation_scenes if is_held_out else train_scenes).append(scene)
    validation_images = max(_MIN_VALIDATION_IMAGES, round(images * VALIDATION_SHARE))
    yield from _jobs_of_split("train", train_scenes, images - validation_images, seed)
    yield from _jobs_of_split("validation", validation_scenes or scenes, validation_images, seed)


def _jobs_of_split(split: Split, scenes: Sequence[Sample], images: int, seed: int) -> Iterator[Job]:
    """Scene by scene, so that each is decoded once."""
    for scene, count in zip(scenes, split_evenly(images, len(scenes)), strict=True):
        for number in range(count):
            name = f"{split}/{scene.image[:12]}-{number:04}"
            yield Job(name=name, scene=scene, split=split, seed=seed_from(seed, scene.image, split, number))
