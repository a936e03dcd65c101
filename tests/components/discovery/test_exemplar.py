import json
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from camoflow.components.architectures import new_model
from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.discovery.exemplar.candidates import Found
from camoflow.components.discovery.exemplar.model import Exemplar
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.thresholds import counting_threshold, labelling_threshold
from camoflow.components.discovery.model_labels import model_labels
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import predictions
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.support import checksums
from camoflow.components.training.loop import fit
from tests.helpers import photo
from tests.tiny_models import FAINT_BOXES

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(pseudo, blobs):
    whole = split_for_training([pseudo], None, blobs)
    return replace(whole, scenes=whole.scenes[:2])


@pytest.fixture(scope="module")
def settings(tiny):
    return ExemplarSettings(**tiny.settings("exemplar") | FAINT_BOXES | {"epochs": 2})


@pytest.fixture(scope="module")
def trained(settings, data):
    model = new_model("exemplar", settings, CPU)
    fit(model, data)
    return model


@pytest.fixture(scope="module")
def trained_boxes(trained, data):
    boxes = boxes_of(trained, data)
    assert all(boxes)
    return boxes


def boxes_of(model, data):
    images = [load_image(data.scenes[0], data.blobs), photo(0, 600, 300)]
    return [prediction.boxes for prediction in predictions(model, images)]


def test_self_training_is_a_stage_for_each_round_if_there_are_scenes(settings, data):
    model = Exemplar(replace(settings, self_training_rounds=2))
    names = [stage.name for stage in model.training_stages(data)]
    assert names == ["Training", "Training the refiner", "Self-training 1/2", "Self-training 2/2"]
    assert [stage.name for stage in model.training_stages(replace(data, scenes=()))] == names[:2]


@pytest.mark.parametrize("last_epoch", [1, 3, 5])
def test_a_run_resumed_in_any_stage_gives_the_weights_of_an_undisturbed_one(trained, data, tmp_path, last_epoch):
    def interrupt(epoch, figures):
        if epoch == last_epoch:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(new_model("exemplar", trained.settings, CPU), data, resume_folder=tmp_path, on_epoch=interrupt)
    resumed = new_model("exemplar", trained.settings, CPU)
    fit(resumed, data, resume_folder=tmp_path)
    torch.testing.assert_close(resumed.state_dict(), trained.state_dict(), rtol=0, atol=0)


def test_a_scene_is_labelled_only_where_the_model_is_sure():
    given = Box((0, 0, 10, 10), "bottle")
    scores = [0.9, 0.6, 0.4, 0.2, 0.1]
    found = [Box((20 * place, 0, 20 * place + 10, 10), "bottle", score) for place, score in enumerate(scores)]

    def labelled(answers=(), sure=0.5, unsure=0.3):
        limits = {"sure_score": sure, "unsure_score": unsure}
        return model_labels(found, examples=[given], answers=answers, has_kinds=False, **limits)

    assert labelled() == [given, found[1], replace(found[2], crowd=True)]
    assert labelled(sure=0.4, unsure=0.16) == [given, *found[1:3], replace(found[3], crowd=True)]
    wrong, right = Box(found[1].xyxy, "bottle", kept=False), Box(found[4].xyxy, "bottle")
    assert labelled([wrong, right]) == [given, right, replace(found[2], crowd=True)]


def test_thresholds_come_from_the_breaks_in_the_scores():
    scores = np.array([0.02] * 50 + [0.5] * 10 + [0.9] * 10)
    found = [Found(xyxy=np.zeros((len(scores), 4)), scores=scores, kinds=np.zeros(len(scores), int))]
    assert labelling_threshold(found, ExemplarSettings()) == pytest.approx(0.85 * 0.7)
    assert counting_threshold(found, ExemplarSettings()) == pytest.approx(0.85 * (0.85 * 0.7 + 0.26) / 2)
    assert labelling_threshold(found, ExemplarSettings(break_factor=1)) == pytest.approx(0.7)
    assert counting_threshold(found, ExemplarSettings(min_threshold=0.8)) == 0.8


@pytest.mark.parametrize(
    "change",
    [
        {"min_proposal_score": 0.5},
        {"min_level_side": 0},
        {"merge_iou": 0.05},
        {"vote_iou": 0.05},
        {"tile_patches": 16},
        {"refine_passes": 1},
        {"min_refined_score": 0.9},
        {"presence_strength": 2},
        {"consensus_neighbours": 1},
        {"consensus_weight": 5},
        {"max_checked_boxes": 1},
        {"unchecked_factor": 0.9},
        {"check_strength": 0.1},
        {"max_examples": 2},
        {"crop_patches": 4},
        {"crop_context": 2},
        {"nearest_views": 1},
        {"site_neighbours": 1},
        {"site_neighbour_weight": 0},
        {"site_smoothing_steps": 0},
        {"centring_prior": 1000},
        {"min_likeness_spread": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_changes_the_boxes(trained, trained_boxes, data, change):
    changed = Exemplar(replace(trained.settings, **change))
    changed.load_state_dict(trained.state_dict())
    changed.calibrate(data)
    assert boxes_of(changed, data) != trained_boxes


def test_a_checkpoint_that_lacks_settings_gets_their_defaults(trained, trained_boxes, data, tmp_path):
    save_checkpoint(trained, "exemplar", tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    defaults = vars(ExemplarSettings())
    description["settings"] = {name: x for name, x in description["settings"].items() if x != defaults[name]}
    assert "check_strength" not in description["settings"]
    (tmp_path / "model.json").write_text(json.dumps(description))
    (tmp_path / "checksums.json").unlink()
    checksums.seal(tmp_path)
    assert boxes_of(load_checkpoint(tmp_path, CPU), data) == trained_boxes


@pytest.mark.parametrize(
    "change", [{"min_threshold": 0}, {"nearest_views": 9}, {"unsure_factor": 2}, {"max_level_side": 40}]
)
def test_a_setting_that_cannot_work_is_refused_by_name(change):
    with pytest.raises(CamoflowError, match=next(iter(change))):
        ExemplarSettings(**change)


def test_discover_gives_only_the_backbone_to_both_the_pseudo_data_and_the_detector():
    of_detector = {field.name for field in fields(ExemplarSettings)}
    assert of_detector & {field.name for field in fields(PseudoSettings)} == {"backbone"}
