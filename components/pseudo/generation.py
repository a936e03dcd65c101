"""From a request to a dataset of pseudo images."""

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
from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.pseudo.request import Request, sprite_of, zoom_for
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise
from camoflow.components.support.hashing import digest, seed_from
from camoflow.components.support.resumable import Journal, Work, run_in_shards
from camoflow.components.support.source_code import code_fingerprint
from camoflow.components.support.threads import in_threads


@dataclass(frozen=True)
class Job:
    name: str
    scene: Sample
    split: Split
    seed: int


def generation_key(request: Request, settings: PseudoSettings, seed: int) -> str:
    """Stands for all that decides a pseudo image, apart from its job."""
    objects = [[(s.image, s.mask, repr(s.boxes)) for s in part] for part in (request.examples, request.look_alikes)]
    # These choose the jobs, or made the masks that the request holds.
    neutral = ("images", "max_scenes", "backbone", "segmenter")
    decisive = {name: value for name, value in asdict(settings).items() if name not in neutral}
    return digest("pseudo", code_fingerprint(painter), request.label, objects, decisive, seed)


def generate(
    request: Request,
    settings: PseudoSettings,
    blobs: Blobs,
    seed: int = 0,
    journal: Journal[Sample] | None = None,
    run: Work[Job, Sample] | None = None,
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


def painter(request: Request, settings: PseudoSettings, blobs: Blobs) -> Work[Job, Sample]:
    sprites = sprites_of(request, settings, blobs)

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


def sprites_of(request: Request, settings: PseudoSettings, blobs: Blobs) -> Sprites:
    objects, look_alikes = (
        [at_most(sprite_of(example, blobs), 2 * settings.side) for example in part]
        for part in (request.examples, request.look_alikes)
    )
    return Sprites(objects, look_alikes, zoom_for(request.examples))
