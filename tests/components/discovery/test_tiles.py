from dataclasses import replace

import numpy as np
import pytest
import torch

from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.discovery.patch_boxes import as_detections, connected_components
from camoflow.components.discovery.tiled_detector import TiledDetector, TiledSettings
from camoflow.components.discovery.tiles import tile_places
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.shapes import slices
from camoflow.components.model import predictions


class FindsWhite(TiledDetector):
    """Like a ViT, it overlooks what is smaller than a patch."""

    def detect_in_each(self, images):
        found = []
        for image in images:
            areas = [area for area in connected_components(image[..., 0] > 127) if area.sum() > 16**2]
            found.append(as_detections(areas, [area.mean() ** 0.5 for area in areas], patch_size=(1, 1), image=image))
        return found


@pytest.mark.parametrize("size", [(1920, 1080), (1000, 30), (230, 230), (3, 2)])
def test_the_finest_tiles_cover_the_image_and_stay_within_it(size):
    width, height = size
    places = tile_places(width, height, 150)
    covered = np.zeros((height, width), bool)
    for place in places[:-1] or places:
        assert 0 <= place[0] < place[2] <= width
        assert 0 <= place[1] < place[3] <= height
        if max(place[2] - place[0], place[3] - place[1]) <= 150:
            covered[slices(place)] = True
    assert covered.all()
    assert places[-1] == (0, 0, width, height)


@pytest.mark.parametrize("side", [14, 40, 130, 420])
def test_an_object_of_any_size_is_found_once_and_whole_wherever_it_lies(side):
    model = FindsWhite(TiledSettings(zoom=1.5))
    rng = np.random.default_rng(side)
    for left, top in [(0, 0), (700 - side, 500 - side), *rng.integers(0, (700 - side, 500 - side), (6, 2))]:
        image = np.zeros((500, 700, 3), np.uint8)
        image[top : top + side, left : left + side] = 255
        (found,) = predictions(model, [image])
        assert len(found.boxes) == 1
        assert ious(corners_of(found.boxes), np.array([[left, top, left + side, top + side]])) > 0.8


def test_the_request_sets_the_zoom_unless_the_user_does(pseudo, blobs):
    data = split_for_training([pseudo], None, blobs)
    tiny_examples = [replace(e, boxes=(replace(e.boxes[0], xyxy=(0, 0, 24, 24)),)) for e in data.examples]
    for given, examples, expected in [(None, tiny_examples, 1.5), (None, (), 0), (0, tiny_examples, 0), (2, (), 2)]:
        model = FindsWhite(TiledSettings(zoom=given))
        model.before_training(replace(data, examples=examples))
        assert model.zoom == expected
        assert len(model.tiles_of(data.train)) == len(data.train), "a pseudo image is one tile"


@pytest.mark.parametrize("settings", [{}, {"zoom": 1.5}])
def test_yolo_trains_on_objects_of_the_size_at_which_it_sees_them(build, pseudo, blobs, settings):
    pytest.importorskip("ultralytics")
    model = build("yolo", input_side=640, **settings)
    box = replace(next(box for sample in pseudo.samples for box in sample.boxes), xyxy=(100, 100, 124, 124))
    photo = replace(pseudo.samples[0], synthesis=None, boxes=(box,))
    examples = model.examples(replace(split_for_training([pseudo], None, blobs), train=[photo]))
    views = [examples[0](np.random.default_rng(seed)) for seed in range(60)]
    widths = [view["boxes"][0, 2] * len(view["image"]) for view in views if view["boxes"].any()]
    assert np.median(widths) == pytest.approx(24 * settings.get("zoom", 1), rel=0.15)
    assert torch.tensor(widths).std() > 2
