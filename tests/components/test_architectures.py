"""Every entry in the table of models gets these checks."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from camoflow.components.architectures import ARCHITECTURES, model_class, parameter_count
from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.datasets.demo_images import draw_littered_ground
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predictions
from camoflow.components.training.loop import fit
from tests.helpers import needs, photo
from tests.tiny_models import FAINT_BOXES

CPU = torch.device("cpu")
DEVICES = ["cuda", "cpu"] if torch.cuda.is_available() else ["cpu"]  # one process may use both, in this order
ALL = [
    pytest.param(n, marks=needs(find_spec("ultralytics"), "the yolo extra")) if n == "yolo" else n
    for n in ARCHITECTURES
]
ODD_SIZES = [photo(0, 37, 91), photo(1, 333, 45), photo(2, 3, 2)]

# One epoch leaves these with nothing to compare: no box, or a flat map.
UNTIL_IT_PREDICTS = {
    "exemplar": FAINT_BOXES,
    "student": {"views": 320},
    "pfnet": {"epochs": 12, "learning_rate": 0.01},
    "yolo": {"epochs": 4, "batch_size": 4},
}


def assert_same_predictions(model, other):
    images = [*ODD_SIZES, draw_littered_ground(np.random.default_rng(0))[0]]
    ours, theirs = list(predictions(model, images)), list(predictions(other, images))
    if model.task == "masks":
        assert any(prediction.map.min() < prediction.map.max() for prediction in ours), "every map is flat"
    else:
        assert any(prediction.boxes for prediction in ours), "no image has a box"
    for image, our, their in zip(images, ours, theirs, strict=True):
        height, width = image.shape[:2]
        assert our.boxes == their.boxes
        for box in our.boxes:
            left, top, right, bottom = box.xyxy
            assert 0 <= left < right <= width
            assert 0 <= top < bottom <= height
        if model.task == "masks":
            assert our.map.shape == (height, width)
            assert (our.map == their.map).all()
    if model.task == "masks":
        with torch.no_grad():
            assert (model.maps_of(images[:1])[0] == model.predict(images[:1])[0].map).all()


@pytest.mark.parametrize("architecture", ALL)
@pytest.mark.parametrize("device", DEVICES)
def test_it_trains_and_survives_saving_loading_and_odd_sizes(
    architecture, device, build, hidden, salient, pseudo, blobs, tmp_path
):
    model = build(architecture, device=device, **UNTIL_IT_PREDICTS.get(architecture, {}))
    if model.needs_training:
        before = [parameter.clone() for parameter in model.parameters()]
        few = ([hidden.only(hidden.samples[:9])], salient) if model.task == "masks" else ([pseudo], None)
        fit(model, split_for_training(*few, blobs))
        moved = [not torch.equal(old, new) for old, new in zip(before, model.parameters(), strict=True)]
        assert np.mean(moved) > 0.7
    save_checkpoint(model, architecture, tmp_path)
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    assert_same_predictions(model, load_checkpoint(tmp_path, torch.device(device)))


@pytest.mark.parametrize(
    ("architecture", "count"),
    [("sinet", 48_946_851), ("pfnet", 46_497_804), ("c2fnet", 26_362_217), ("zoomnet", 32_381_520), ("found", 385)],
)
def test_parameter_counts_are_the_published_ones(architecture, count):
    assert parameter_count(architecture) == count


def test_a_checkpoint_outlives_its_backbones_folder_and_refuses_other_weights(build, tiny, tmp_path):
    model = build("dinocod", backbone=str(shutil.copytree(tiny.dino, tmp_path / "dino")))
    save_checkpoint(model, "dinocod", tmp_path / "model")
    list(predictions(model, ODD_SIZES))
    weights = tmp_path / "dino/model.safetensors"
    weights.unlink()
    weights.write_bytes(b"other weights")
    assert_same_predictions(model, load_checkpoint(tmp_path / "model", CPU))
    with pytest.raises(CamoflowError, match="not those that this model was trained on"):
        load_checkpoint(tmp_path / "model", CPU, str(tmp_path / "dino"))


def test_an_unknown_architecture_suggests_the_right_one():
    with pytest.raises(CamoflowError, match="Did you mean 'dinocod'"):
        model_class("dinocode")
