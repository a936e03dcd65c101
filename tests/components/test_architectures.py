"""Every entry in the table of models gets these checks."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from camoflow.components.architectures import ARCHITECTURES, model_class, parameter_count
from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predictions
from camoflow.components.training.loop import fit
from tests.helpers import needs, photo

CPU = torch.device("cpu")
ALL = [
    pytest.param(n, marks=needs(find_spec("ultralytics"), "the yolo extra")) if n == "yolo" else n
    for n in ARCHITECTURES
]
ODD_SIZES = [photo(0, 37, 91), photo(1, 333, 45), photo(2, 3, 2)]


def assert_same_predictions(model, other):
    for image, ours, theirs in zip(
        ODD_SIZES, predictions(model, ODD_SIZES), predictions(other, ODD_SIZES), strict=True
    ):
        assert ours.boxes == theirs.boxes
        assert all(
            0 <= b.xyxy[0] < b.xyxy[2] <= image.shape[1] and 0 <= b.xyxy[1] < b.xyxy[3] <= image.shape[0]
            for b in ours.boxes
        )
        if model.task == "masks":
            assert ours.map.shape == image.shape[:2]
            assert (ours.map == theirs.map).all()


@pytest.mark.parametrize("architecture", ALL)
def test_it_trains_and_survives_saving_loading_and_odd_sizes(
    architecture, build, hidden, salient, pseudo, blobs, tmp_path
):
    model = build(architecture)
    if model.needs_training:
        before = [parameter.clone() for parameter in model.parameters()]
        few = ([hidden.only(hidden.samples[:9])], salient) if model.task == "masks" else ([pseudo], None)
        fit(model, split_for_training(*few, blobs))
        moved = [not torch.equal(old, new) for old, new in zip(before, model.parameters(), strict=True)]
        assert np.mean(moved) > 0.7
    save_checkpoint(model, architecture, tmp_path)
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    assert_same_predictions(model, load_checkpoint(tmp_path, CPU))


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
