"""Inputs of any number and size, cut from the photos that are given or from drawn ones."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from camoflow.components.datasets.blobs import MemoryBlobs, load_image, load_mask
from camoflow.components.datasets.demo_images import draw_camouflage_demo, draw_litter_demo
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.imaging.images import encode_jpeg, encode_png, resize
from camoflow.components.imaging.masks import as_grey
from camoflow.components.support.files import write_whole
from camoflow.components.support.threads import in_threads

_FOLDERS = {
    "photos": ("train", "camouflage images with masks"),
    "objects": ("salient", "salient objects with masks"),
    "examples": ("examples", "examples for discovery"),
    "scenes": ("scenes", "scenes for discovery"),
}


@dataclass(frozen=True)
class Inputs:
    scratch: Path
    photos: Path
    objects: Path
    examples: Path
    scenes: Path
    label: str | None
    scale: float = 1  # of the number of images

    def many(self, count: float, size: tuple[int, int] | None = None) -> Path:
        """`data/` with images and masks, and `maps/`: different crops of the photos, at their size or at `size`."""
        count = max(4, round(count * self.scale))
        folder = self.scratch / f"{count}-{size}"
        if folder.exists():
            return folder
        blobs = MemoryBlobs()
        samples = read_folder(self.photos, blobs).dataset.samples

        def cut(number: int) -> None:
            rng, sample = np.random.default_rng(number), samples[number % len(samples)]
            top, bottom, left, right = (rng.uniform(0, 0.2, 4) * np.repeat((sample.height, sample.width), 2)).astype(
                int
            )
            window = np.s_[top : sample.height - bottom, left : sample.width - right]
            mirror = rng.choice((1, -1))
            image, mask = (
                resize(layer[window][:, ::mirror], *(size or (sample.width, sample.height)))
                for layer in (load_image(sample, blobs), as_grey(load_mask(sample, blobs)))
            )
            write_whole(folder / f"data/images/{number}.jpg", encode_jpeg(image))
            write_whole(folder / f"data/masks/{number}.png", encode_png(as_grey(mask > 127)))
            write_whole(folder / f"maps/{number}.png", encode_png(cv2.blur(np.roll(mask, 9, 1), (15, 15))))

        list(in_threads(cut, range(count)))
        return folder


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, (_, holds) in _FOLDERS.items():
        parser.add_argument(f"--{name}", type=full_path, help=f"{holds}; drawn by default")
    parser.add_argument("--label", help="if the examples are boxes of several classes")
    parser.add_argument("--scale", type=float, default=1, help="of the number of images")


def full_path(text: str) -> Path:
    return Path(text).resolve()


def inputs_from(options: argparse.Namespace, scratch: Path) -> Inputs:
    draw_camouflage_demo(scratch / "drawn")
    draw_litter_demo(scratch / "drawn")
    folders = {name: getattr(options, name) or scratch / "drawn" / own for name, (own, _) in _FOLDERS.items()}
    return Inputs(scratch, **folders, label=options.label, scale=options.scale)
