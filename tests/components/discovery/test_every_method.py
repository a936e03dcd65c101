"""Each of the six methods must find an obvious object, with real pretrained weights where it has any."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

from camoflow.components.architectures import model_class, new_model
from camoflow.components.datasets.demo_images import draw_ball
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.compositing import at_most, composite
from camoflow.components.model import predictions
from camoflow.components.nn.vit import DINO_S16
from camoflow.components.pseudo.generation import generate
from camoflow.components.pseudo.preparation import prepare
from camoflow.components.pseudo.request import Materials, choose_scenes, draw_examples
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.training.loop import fit
from tests.helpers import needs, write

CPU = torch.device("cpu")
BALL_SIDE = 70
SMALL_TILES = {"tile_side": 160}
SMALL_ODR = SMALL_TILES | {"input_side": 160, "decoder_blocks": 1, "epochs": 1}
SMALL_EXEMPLAR = {
    "checker": "facebook/dinov2-small",
    "batch_size": 2,
    "self_training_rounds": 0,
    "refine_passes": 0,
    "max_checked_boxes": 4,
    "epochs": 4,
    "real_windows": 100,
    "example_windows": 0,
}
METHODS = [
    pytest.param("exemplar", SMALL_EXEMPLAR, id="exemplar"),
    pytest.param("lost", SMALL_TILES | {"zoom": 1}, id="lost"),
    pytest.param("tokencut", SMALL_TILES | {"zoom": 1}, id="tokencut"),
    pytest.param("odr", SMALL_ODR, id="odr"),
    pytest.param("odr", SMALL_ODR | {"foreground": "pasted"}, id="odr-pasted"),
    pytest.param(
        "found",
        SMALL_TILES | {"backbone": DINO_S16, "epochs": 1, "steps_per_epoch": 30, "coarse_steps": 25, "batch_size": 2},
        id="found",
    ),
    pytest.param(
        "yolo",
        SMALL_TILES | {"weights": "scratch", "input_side": 96, "epochs": 30, "batch_size": 8},
        id="yolo",
        marks=needs(find_spec("ultralytics"), "the yolo extra"),
    ),
]


def ground(rng):
    return rng.integers(95, 105, (240, 320, 3), np.uint8)


@pytest.fixture(scope="module")
def balls(tmp_path_factory, blobs):
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("balls")
    write(folder / "examples", {f"{n}.png": at_most(draw_ball(rng), BALL_SIDE) for n in range(4)})
    write(folder / "scenes", {f"{n}.png": ground(rng) for n in range(3)})
    examples, scenes = (read_folder(folder / part, blobs).dataset for part in ("examples", "scenes"))
    materials = Materials("ball", tuple(draw_examples(examples, None, None, 0)), (), choose_scenes(scenes, 100))
    settings = PseudoSettings(images=44, side=160, max_objects=2, background_rule="none", hidden_share=0)
    return split_for_training(
        [generate(prepare(materials, settings, blobs, CPU), settings, blobs).dataset], None, blobs
    )


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_real_weights_put_the_best_box_on_the_one_ball_in_a_frame(balls, tmp_path_factory, method, settings):
    model = new_model(method, model_class(method).Settings(**settings), CPU)
    model.feature_cache = tmp_path_factory.getbasetemp() / "features-of-balls"
    if model.needs_training:
        fit(model, balls)

    rng = np.random.default_rng(1)
    frame, ball = ground(rng), at_most(draw_ball(rng), BALL_SIDE)
    left, top = 137, 71
    place = np.s_[top : top + ball.shape[0], left : left + ball.shape[1]]
    frame[place] = composite(frame[place], ball)
    (found,) = predictions(model, [frame])
    assert ious(corners_of(found.boxes[:1]), np.array([[left, top, left + BALL_SIDE, top + BALL_SIDE]])).max() > 0.5
