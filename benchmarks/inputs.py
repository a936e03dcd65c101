"""Inputs of any number and size, cut from the photos that are given or from drawn ones."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from camoflow.components.cod.dinocod.disguise import crop_at_random
from camoflow.components.datasets.blobs import Blobs, MemoryBlobs, load_image, load_mask
from camoflow.components.datasets.demo_images import draw_camouflage_demo, draw_litter_demo
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import encode_jpeg, encode_png, resize
from camoflow.components.imaging.masks import as_grey
from camoflow.components.support.files import write_whole
from camoflow.components.support.threads import in_threads

TWENTY_MEGAPIXELS = (5472, 3648)
_MIN_COUNT = 4
_MAX_CROP = 0.2  # from each edge, as a share of the side


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The folders that the benchmarks read; `add_options` says what each holds."""

    scratch: Path
    photos: Path
    objects: Path
    examples: Path
    scenes: Path
    label: str | None
    scale: float = 1

    def crops(self, count: float, size: tuple[int, int] | None = None) -> Path:
        """A folder of different crops of the photos, with `data/images`, `data/masks` and predicted `maps`.

        Args:
            count: How many, before `scale` is applied.
            size: Their width and height, if not those of the photos.
        """
        count = max(_MIN_COUNT, round(count * self.scale))
        folder = self.scratch / f"{count}-{size}"
        if folder.exists():
            return folder
        blobs = MemoryBlobs()
        samples = read_folder(self.photos, blobs).dataset.samples

        def write(number: int) -> None:
            sample = samples[number % len(samples)]
            _write_crop(sample, blobs, folder=folder, number=number, size=size or (sample.width, sample.height))

        list(in_threads(write, range(count)))
        return folder


def _write_crop(sample: Sample, blobs: Blobs, *, folder: Path, number: int, size: tuple[int, int]) -> None:
    rng = np.random.default_rng(number)
    image, mask = crop_at_random([load_image(sample, blobs), as_grey(load_mask(sample, blobs))], _MAX_CROP, rng)
    direction = rng.choice((1, -1))  # -1 mirrors
    image = resize(image[:, ::direction], *size)
    mask = resize(mask[:, ::direction], *size)
    # A shifted, blurred mask stands in for a model's imperfect prediction.
    predicted = cv2.blur(np.roll(mask, shift=9, axis=1), ksize=(15, 15))
    write_whole(folder / f"data/images/{number}.jpg", encode_jpeg(image))
    write_whole(folder / f"data/masks/{number}.png", encode_png(as_grey(mask > 127)))
    write_whole(folder / f"maps/{number}.png", encode_png(predicted))


def add_options(parser: argparse._ActionsContainer) -> None:
    """Add the options that `inputs_from` reads."""
    parser.add_argument("--photos", type=full_path, help="camouflage images with masks; drawn by default")
    parser.add_argument("--objects", type=full_path, help="salient objects with masks; drawn by default")
    parser.add_argument("--examples", type=full_path, help="examples for discovery; drawn by default")
    parser.add_argument("--scenes", type=full_path, help="scenes for discovery; drawn by default")
    parser.add_argument("--label", help="the class to find, if the examples are boxes of several classes")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images in every row")


def full_path(text: str) -> Path:
    """An absolute path, because timed commands run in another folder."""
    return Path(text).resolve()


def inputs_from(options: argparse.Namespace, scratch: Path) -> Inputs:
    """The folders that the options name. Drawn images in `scratch` stand in for the others."""
    drawn = scratch / "drawn"
    draw_camouflage_demo(drawn)
    draw_litter_demo(drawn)
    return Inputs(
        scratch=scratch,
        photos=options.photos or drawn / "train",
        objects=options.objects or drawn / "salient",
        examples=options.examples or drawn / "examples",
        scenes=options.scenes or drawn / "scenes",
        label=options.label,
        scale=options.scale,
    )
