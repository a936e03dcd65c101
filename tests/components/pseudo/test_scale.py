from dataclasses import replace

import numpy as np
import pytest

from camoflow.components.datasets.blobs import MemoryBlobs, load_mask
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.imaging.masks import bounding_box, encode_mask
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.generation import sprites_of
from camoflow.components.pseudo.locating import located_in_scenes
from camoflow.components.pseudo.request import Materials, choose_scenes
from camoflow.components.pseudo.scale import zoom_for
from camoflow.components.pseudo.settings import PseudoSettings
from tests.helpers import photo

SMALL, FULL_HD, TWENTY_MEGAPIXELS = (640, 640), (1920, 1080), (5472, 3648)


def sample(size, side=None, label="can"):
    return Sample("a", "a" * 64, ".jpg", *size, "", boxes=(Box((0, 0, side, side), label),) if side else ())


@pytest.mark.parametrize(
    ("scene", "example", "side", "zoom"),
    [
        (SMALL, SMALL, 14, 2.25),
        (FULL_HD, FULL_HD, 14, 1.5),
        (SMALL, SMALL, 24, 1.5),
        (SMALL, SMALL, 70, 1),
        (TWENTY_MEGAPIXELS, TWENTY_MEGAPIXELS, 700, 1.5**-6),
        (TWENTY_MEGAPIXELS, TWENTY_MEGAPIXELS[::-1], 700, 1.5**-6),
        (TWENTY_MEGAPIXELS, (800, 800), 700, 1),  # it may be a close-up of something tiny
    ],
)
def test_the_scale_follows_the_size_of_the_objects_at_the_site(scene, example, side, zoom):
    assert zoom_for([sample(example, side)] * 10, [sample(scene)]) == pytest.approx(zoom)


def test_the_scale_suits_the_smallest_kind():
    examples = [sample(SMALL, 300, "boat")] * 20 + [sample(SMALL, 24)] * 3
    assert zoom_for(examples, [sample(SMALL)]) == 1.5


def test_large_crops_are_found_in_their_scenes_and_a_close_up_from_elsewhere_is_not():
    blobs = MemoryBlobs()

    def stored(pixels):
        return replace(sample(pixels.shape[1::-1]), image=blobs.add(encode_jpeg(pixels)))

    def example(pixels):
        mask = np.pad(np.ones((160, 160), bool), 20)
        return replace(stored(pixels), mask=blobs.add(encode_mask(mask)), boxes=(Box((20, 20, 180, 180), "can"),))

    photos = [photo(seed, 1200, 900) for seed in range(4)]
    scenes = [stored(pixels) for pixels in photos[:3]]
    crops = [example(pixels[333:533, 701:901]) for pixels in photos]
    assert zoom_for(crops, scenes) == 1

    *located, stranger = located_in_scenes(crops, scenes, blobs)
    assert stranger == crops[3]
    assert [example.image for example in located] == [scene.image for scene in scenes]
    assert located[1].boxes[0].xyxy == bounding_box(load_mask(located[1], blobs)) == (721, 353, 881, 513)
    assert zoom_for([*located, stranger], scenes) == pytest.approx(1.5**-2)


def test_huge_objects_are_pasted_at_the_size_that_the_detector_will_see():
    blobs = MemoryBlobs()
    mask = np.pad(np.ones((2000, 2000), bool), ((0, 400), (0, 400)))
    scene = replace(sample((2400, 2400)), image=blobs.add(encode_jpeg(np.zeros((2400, 2400, 3), np.uint8))))
    example = replace(scene, mask=blobs.add(encode_mask(mask)), boxes=(Box((0, 0, 2000, 2000), "can"),))
    sprites = sprites_of(Materials("can", (example,), (), (scene,)), PseudoSettings(), blobs)
    assert sprites.typical_side * sprites.zoom == pytest.approx(2000 * 1.5**-8, abs=1)


def test_the_photos_that_examples_were_drawn_in_are_among_the_scenes():
    photos = [replace(sample(SMALL), image=letter * 64) for letter in "abcd"]
    assert choose_scenes(Dataset("images", tuple(photos)), 2, examples=photos[3:]) == (photos[0], photos[3])
