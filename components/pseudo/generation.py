"""From a request to a dataset of pseudo images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from camoflow.components.compositing import at_most
from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.boxes import box_of_mask
from camoflow.components.datasets.duplicates import thumbprint
from camoflow.components.datasets.images import encode_jpeg
from camoflow.components.datasets.masks import encode_mask
from camoflow.components.datasets.sample import Dataset, Sample, Split, Synthesis
from camoflow.components.datasets.shards import Built, Journal, run_in_shards
from camoflow.components.datasets.splits import VALIDATION_SHARE, validation_flags
from camoflow.components.discovery.pyramid import zoom_for
from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import digest, seed_from
from camoflow.components.parallel import in_threads
from camoflow.components.pseudo.cleaning import ObjectFinder
from camoflow.components.pseudo.request import sprite_of, with_masks
from camoflow.components.pseudo.segmenter import segment
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise

if TYPE_CHECKING:
    import torch

ALGORITHM_VERSION = 1


@dataclass(frozen=True)
class Request:
    """What is wanted, what is not, and where. Once prepared, every sample has a mask."""

    label: str
    examples: tuple[Sample, ...]
    look_alikes: tuple[Sample, ...]
    scenes: tuple[Sample, ...]  # a prepared scene's mask shows where real objects may be


@dataclass(frozen=True)
class Job:
    name: str
    scene: Sample
    split: Split
    seed: int


def choose_scenes(dataset: Dataset, limit: int) -> tuple[Sample, ...]:
    """Without their labels, and chosen by hash so that the choice stays put as a survey grows."""
    usable = [replace(s, mask=None, boxes=(), split=None) for s in dataset.samples if s.split != "test"]
    if not usable:
        raise CamoflowError("All of the scenes are in a test split, which never trains a model.")
    return tuple(sorted({scene.image: scene for scene in usable}.values(), key=lambda scene: scene.image)[:limit])


def prepare(
    request: Request, settings: PseudoSettings, blobs: Blobs, device: "torch.device", cache: Path | None = None
) -> Request:
    """The steps that need a network: cut the examples out, and search the scenes for real objects."""
    cutter = partial(segment, source=settings.segmenter, device=device)
    objects = with_masks([*request.examples, *request.look_alikes], request.label, blobs, cutter)
    request = replace(request, examples=objects[: len(request.examples)], look_alikes=objects[len(request.examples) :])
    if settings.background_rule == "none":
        return request
    masks = ObjectFinder(settings.backbone, _sprites(request, settings, blobs), device, cache).find(
        request.scenes, blobs
    )
    scenes = (
        replace(scene, mask=blobs.add(encode_mask(mask))) for scene, mask in zip(request.scenes, masks, strict=True)
    )
    return replace(request, scenes=tuple(scenes))


def generation_key(request: Request, settings: PseudoSettings, seed: int) -> str:
    objects = [[(s.image, s.mask) for s in part] for part in (request.examples, request.look_alikes)]
    return digest("pseudo", ALGORITHM_VERSION, request.label, objects, asdict(settings) | {"images": None}, seed)


def generate(
    request: Request,
    settings: PseudoSettings,
    blobs: Blobs,
    seed: int = 0,
    journal: Journal[Sample] | None = None,
    run: Callable[[Sequence[Job]], Iterable[Sample]] | None = None,
) -> Built:
    """`request` has been prepared. `run` can take the painter's work elsewhere."""
    jobs = {digest(repr(job)): job for job in _jobs(request.scenes, settings.images, seed)}
    samples, reused = run_in_shards(jobs, run or painter(request, settings, blobs), journal, "Pasting")
    dataset = Dataset("boxes", tuple(samples), (), request.examples, request.look_alikes, request.scenes)
    counts = {
        "examples": len(request.examples),
        "scenes": len(request.scenes),
        "boxes": sum(len(s.boxes) for s in samples),
    }
    return Built(dataset, (), len(reused), counts)


def painter(request: Request, settings: PseudoSettings, blobs: Blobs) -> Callable[[Sequence[Job]], Iterable[Sample]]:
    sprites = _sprites(request, settings, blobs)

    @lru_cache(maxsize=4)
    def scene_of(sample: Sample) -> Scene:
        return Scene(load_image(sample, blobs), load_mask(sample, blobs))

    def make(job: Job) -> Sample:
        made = synthesise(scene_of(job.scene), sprites, settings, np.random.default_rng(job.seed))
        return Sample(
            name=job.name,
            # Photos are JPEGs too, and compression gives scene and object the same grain.
            image=blobs.add(encode_jpeg(made.pixels)),
            suffix=".jpg",
            width=settings.side,
            height=settings.side,
            thumbprint=thumbprint(cv2.cvtColor(made.pixels, cv2.COLOR_RGB2GRAY)),
            boxes=tuple(filter(None, (box_of_mask(visible, request.label) for visible in made.objects))),
            split=job.split,
            synthesis=Synthesis(job.scene.image, made.region, job.seed),
        )

    return partial(in_threads, make)


def _jobs(scenes: Sequence[Sample], images: int, seed: int) -> Iterator[Job]:
    """Scene by scene, so that each is decoded once. Validation images have scenes of their own, if there are two."""
    held_out = validation_flags(scenes)
    sides: dict[Split, list[Sample]] = {
        "train": [scene for scene, flag in zip(scenes, held_out, strict=True) if not flag],
        "validation": [scene for scene, flag in zip(scenes, held_out, strict=True) if flag] or list(scenes),
    }
    for_validation = max(4, round(images * VALIDATION_SHARE))
    for split, count in zip(sides, (images - for_validation, for_validation), strict=True):
        for position, scene in enumerate(sides[split]):
            for number in range(len(range(position, count, len(sides[split])))):
                name = f"{split}/{scene.image[:12]}-{number:04}"
                yield Job(name, scene, split, seed_from(seed, scene.image, split, number))


def _sprites(request: Request, settings: PseudoSettings, blobs: Blobs) -> Sprites:
    objects, look_alikes = (
        [at_most(sprite_of(example, blobs), 2 * settings.side) for example in part]
        for part in (request.examples, request.look_alikes)
    )
    return Sprites(objects, look_alikes, zoom_for([example.boxes[0].side for example in request.examples]))
