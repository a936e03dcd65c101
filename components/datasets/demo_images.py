"""Drawn images for the demo and the tests: creatures that match their ground or do not, and litter."""

from pathlib import Path

import cv2
import numpy as np

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.imaging.compositing import composite, fit_within
from camoflow.components.imaging.images import Floats, Mask, Pixels, encode_jpeg, encode_png
from camoflow.components.imaging.masks import as_grey, bounding_box
from camoflow.components.imaging.shapes import Box, slices
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import pick, seed_from

WIDTH, HEIGHT = 320, 256
# From dark to light: bark, moss, sand, lichen, dead leaves.
GROUNDS = np.array(
    [
        [(44, 32, 24), (112, 86, 60), (176, 150, 116)],
        [(24, 44, 22), (74, 112, 48), (156, 176, 96)],
        [(126, 102, 70), (194, 170, 126), (234, 218, 180)],
        [(52, 58, 56), (122, 132, 120), (196, 202, 184)],
        [(58, 34, 18), (150, 92, 40), (214, 164, 84)],
    ]
)
_BRIGHT = np.array([(226, 48, 44), (250, 204, 30), (40, 110, 230), (240, 120, 20), (170, 60, 200), (30, 190, 200)])


def draw_camouflage_demo(folder: Path, seed: int = 0, train: int = 160, test: int = 32) -> None:
    """Hidden creatures in `train` and `test`, and obvious ones in `salient`, with masks. Finished pairs are kept."""
    counts = {"train": train, "test": test, "salient/train": train // 2, "salient/test": test}
    for name, count in counts.items():
        for number in range(count):
            mask_file = folder / name / "masks" / f"{number:03}.png"
            if mask_file.exists():
                continue
            rng = np.random.default_rng(seed_from(seed, name, number))
            image, mask = draw_creature(rng, hidden="salient" not in name)
            write_whole(folder / name / "images" / f"{number:03}.jpg", encode_jpeg(image))
            write_whole(mask_file, encode_png(as_grey(mask)))


def draw_litter_demo(folder: Path, seed: int = 0, scenes: int = 24, test: int = 16) -> None:
    """Ten bottles as transparent PNGs, unlabelled scenes with bottles and balls, and labelled ones to test on."""
    if (folder / "test" / "annotations.json").exists():
        return
    rng = np.random.default_rng(seed_from(seed, "litter"))
    for number in range(10):
        write_whole(folder / "examples" / f"{number:02}.png", encode_png(draw_bottle(rng)))
    for number in range(scenes):
        image, _ = draw_littered_ground(rng)
        write_whole(folder / "scenes" / f"{number:03}.jpg", encode_jpeg(image))
    labelled = []
    for number in range(test):
        image, boxes = draw_littered_ground(rng)
        file_name = f"{number:03}.jpg"
        write_whole(folder / "test" / file_name, encode_jpeg(image))
        labelled.append(CocoImage(file_name=file_name, width=WIDTH, height=HEIGHT, boxes=boxes))
    write_whole(folder / "test" / "annotations.json", as_coco(labelled))


def draw_littered_ground(rng: np.random.Generator) -> tuple[Pixels, tuple[Box, ...]]:
    """One to four bottles and balls, each in its own cell of a 3 × 2 grid so that none overlap."""
    image = draw_ground(rng, palette=GROUNDS[rng.integers(len(GROUNDS))], grain=rng.uniform(3, 7))
    cell_width, cell_height = 100, HEIGHT // 2
    boxes = []
    for cell in rng.permutation(6)[: rng.integers(1, 5)].tolist():
        if rng.random() < 0.65:
            label, side, sprite = "bottle", rng.uniform(40, 80), draw_bottle(rng)
        else:
            label, side, sprite = "ball", rng.uniform(24, 44), draw_ball(rng)
        sprite = fit_within(sprite, side, side)
        height, width = sprite.shape[:2]
        row, column = divmod(cell, 3)
        left = int(column * cell_width + rng.integers(cell_width - width))
        top = int(row * cell_height + rng.integers(cell_height - height))
        region = (left, top, left + width, top + height)
        image[slices(region)] = composite(image[slices(region)], sprite)
        boxes.append(Box(region, label))
    return image, tuple(boxes)


def draw_bottle(rng: np.random.Generator) -> Pixels:
    """An RGBA sprite at a random angle."""
    along, across = np.mgrid[:160, :160] - 80
    girth = rng.uniform(15, 22)
    radius = np.interp(along, (-66, -46, -22, 62, 66), (7, 7, girth, girth, girth - 5), left=0, right=0)
    colours = np.full((160, 160, 3), pick([(190, 225, 240), (120, 200, 140), (225, 230, 232)], rng))
    wrapper = (along > -4) & (along < 32)
    cap = along < -54
    colours[wrapper] = _BRIGHT[rng.integers(len(_BRIGHT))]
    colours[cap] = _BRIGHT[rng.integers(len(_BRIGHT))]
    beyond_the_ends = radius == 0
    from_centre = across / np.maximum(radius, 1e-3) + beyond_the_ends * 9
    return _rounded(colours, from_centre, angle=rng.uniform(0, 360))


def draw_ball(rng: np.random.Generator) -> Pixels:
    colours = np.full((160, 160, 3), _BRIGHT[rng.integers(len(_BRIGHT))])
    return _rounded(colours, np.hypot(*(np.mgrid[:160, :160] - 80)) / 50, 0)


def _rounded(colours: Floats, from_centre: Floats, angle: float) -> Pixels:
    """Shade a shape whose edge lies where `from_centre` reaches ±1, turn it, and crop it."""
    light = 0.45 + 0.55 * np.sqrt((1 - from_centre**2).clip(0))
    sprite = np.dstack([colours * light[..., None], 255 * (np.abs(from_centre) < 1)]).astype(np.uint8)
    turned = cv2.warpAffine(sprite, cv2.getRotationMatrix2D((80, 80), angle, 1), (160, 160))
    left, top, right, bottom = bounding_box(turned[..., 3] > 127) or (0, 0, 1, 1)
    return turned[top:bottom, left:right]


def draw_creature(rng: np.random.Generator, hidden: bool) -> tuple[Pixels, Mask]:
    """A photo and its mask. A `hidden` creature wears its ground's colours, and any other a bright one."""
    palette = GROUNDS[rng.integers(len(GROUNDS))]
    grain = rng.uniform(3, 7)
    ground = draw_ground(rng, palette, grain)
    if hidden:
        skin = draw_ground(rng, palette, grain * rng.uniform(0.55, 0.8))
    else:
        colour = _BRIGHT[rng.integers(len(_BRIGHT))]
        skin = draw_ground(rng, np.array([colour * 0.6, colour, colour * 0.6 + 100]), 9)
    body = _creature_outline(rng)
    shadow = cv2.GaussianBlur(np.roll(body, (3, 2), (0, 1)), (0, 0), 2.5)[..., None] * (0.4 / 255)
    return composite((ground * (1 - shadow)).astype(np.uint8), np.dstack([skin, body])), body > 127


def draw_ground(rng: np.random.Generator, palette: Floats, grain: float) -> Pixels:
    """Noise with blotches of about `grain` pixels, coloured by a palette of three from dark to light."""

    def noise(scale: float) -> Floats:
        coarse = rng.standard_normal((int(HEIGHT / scale) + 2, int(WIDTH / scale) + 2), np.float32)
        return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)

    field = noise(grain) + 0.6 * noise(grain / 2.5) + 0.5 * noise(grain * 5)
    return np.dstack([np.interp(field, (-2, 0, 2), channel) for channel in palette.T]).astype(np.uint8)


def _creature_outline(rng: np.random.Generator) -> Pixels:
    """A moth or a beetle, as ellipses: (along, across, length, width, angle), mirrored about the spine."""
    moth = [
        (0, 0, 0.62, 0.13, 0),
        (0.15, 0.5, 0.62, 0.33, 70),
        (-0.3, 0.36, 0.42, 0.27, 125),
        (0.72, 0.12, 0.2, 0.03, 35),
    ]
    legs = [(along, 0.5, 0.36, 0.05, 90 - 80 * along) for along in (-0.45, 0, 0.45)]
    beetle = [(-0.1, 0, 0.7, 0.45, 0), (0.66, 0, 0.24, 0.24, 0), *legs]
    size, heading = rng.uniform(38, 58), rng.uniform(0, 360)
    centre = rng.uniform((size, size), (WIDTH - size, HEIGHT - size))
    spine = np.array([np.cos(np.radians(heading)), np.sin(np.radians(heading))])
    outline = np.zeros((HEIGHT, WIDTH), np.uint8)
    for along, across, length, width, angle in moth if rng.random() < 0.5 else beetle:
        for side in (1, -1):
            x, y = centre + size * (along * spine + side * across * spine[::-1] * (-1, 1))
            axes = (2 * size * length, 2 * size * width)
            cv2.ellipse(outline, ((x, y), axes, heading + side * angle), 255, -1, cv2.LINE_AA)
    return outline
