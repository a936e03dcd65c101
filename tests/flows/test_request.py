"""A request on its way to a detector. The detector is a stand-in that trains in no time."""

import json
import logging
import shutil

import numpy as np
import pytest
import torch

import camoflow
from camoflow.components.architectures import ARCHITECTURES
from camoflow.components.datasets.reviews import ReviewChange, TaggedBox
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box, slices
from camoflow.components.model import Prediction
from camoflow.components.pseudo.settings import PRESETS, Preset
from camoflow.flows.discovery_study import check_recipe
from camoflow.flows.recipes.reading import read_recipe
from camoflow.flows.training.plan import plan_training
from camoflow.infra.store.reviews import record_changes
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from tests.fixed_models import HIT, Boxes
from tests.helpers import discovery_recipe, photo, write

QUICK = {"images": 12, "background_rule": "none"}


class Idle(Boxes):
    needs_training = True
    tells_kinds_apart = True

    def __init__(self, settings):
        super().__init__(settings)
        self.weight = torch.nn.Parameter(torch.ones(()))

    def predict(self, images):
        return [Prediction(boxes=(Box(HIT, self.settings.labels[0], score=0.9, kept=True),)) for _ in images]

    def examples(self, data):
        return [lambda rng: {"value": np.ones(1, np.float32)}]

    def loss(self, batch, progress):
        return self.weight**2


@pytest.fixture(autouse=True)
def idle_by_default(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "idle", f"{__name__}:Idle")
    monkeypatch.setitem(PRESETS, "default", Preset(pseudo={}, architecture="idle"))


@pytest.fixture
def subfolders(drawn, tmp_path):
    """Three examples of `bottle`, and one of `瓶`."""
    for kind, file in zip(["bottle"] * 3 + ["瓶"], sorted((drawn / "litter/examples").iterdir()), strict=False):
        (tmp_path / "examples" / kind).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / "examples" / kind)
    return tmp_path / "examples"


def stored(workspace, reference):
    return workspace.store.load(workspace.store.find(reference))


def labels_of(examples):
    return [example.boxes[0].label for example in examples]


def parameters_of(workspace, model):
    registry = Registry(Tracker(workspace))
    return registry.client.get_run(registry.find(model).run_id).data.params


def test_subfolders_become_the_kinds_of_one_detector(workspace, subfolders, drawn, tmp_path):
    found = camoflow.discover(subfolders, drawn / "litter/scenes", "litter", tmp_path / "out", epochs=1, **QUICK)
    assert labels_of(stored(workspace, found.pseudo_data).examples) == ["bottle"] * 3 + ["瓶"]
    assert stored(workspace, found.pseudo_data).labels == ["bottle", "瓶"]
    assert json.loads(parameters_of(workspace, found.model)["kinds"]) == ["bottle", "瓶"]
    assert camoflow.train("idle", found.pseudo_data, "again", epochs=1).reused

    def plan(architecture="idle", **settings):
        arguments = {"data": found.pseudo_data, "salient": None, "seed": 0, "device": "cpu"}
        return plan_training(workspace, architecture=architecture, settings=settings, **arguments)

    only_one = plan(label="瓶")
    assert (only_one.settings.label, only_one.settings.kinds) == ("瓶", ())
    assert labels_of(only_one.data[0].dataset.examples) == ["瓶"]
    assert labels_of(only_one.data[0].dataset.look_alikes) == ["bottle"] * 3
    with pytest.raises(CamoflowError, match="no label 'cup'"):
        plan(label=["bottle", "瓶", "cup"])
    with pytest.raises(CamoflowError, match="yolo cannot tell kinds apart"):
        plan("yolo", weights="scratch")


def test_an_architecture_for_one_kind_is_refused_before_any_work(workspace, subfolders, drawn, tiny, tmp_path):
    with pytest.raises(CamoflowError, match="odr cannot tell kinds apart, but 2 are asked for: bottle, 瓶"):
        camoflow.discover(subfolders, drawn / "litter/scenes", "litter", tmp_path, preset="paper", backbone=tiny.vit)
    assert "litter-pseudo" not in workspace.store.names()

    changes = {"label": ["bottle", "ball"], "preset": "paper", "models": {"odr": tiny.settings("odr")}}
    recipe = read_recipe(discovery_recipe(tmp_path / "recipe.yaml", drawn, tiny, **changes))
    with pytest.raises(CamoflowError, match="odr cannot tell kinds apart"):
        check_recipe(workspace, recipe)


def test_an_example_that_cannot_be_cut_out_is_named_and_too_many_stop_the_work(workspace, subfolders, drawn, tmp_path):
    speck = np.zeros((40, 40, 4), np.uint8)
    speck[..., :3], speck[:2, :2, 3] = photo(0, 40, 40), 255
    write(subfolders, {"bottle/speck.png": speck})
    request = {"examples": subfolders, "scenes": drawn / "litter/scenes", "name": "litter", **QUICK}
    found = camoflow.discover(**request, out=tmp_path / "out", epochs=1)
    (finding,) = found.findings
    assert (finding.file, finding.kind, finding.fault) == ("bottle/speck.png", "set_aside", "failed_cut_out")
    assert camoflow.datasets(found.pseudo_data)[-1].findings == (finding,)
    assert len(stored(workspace, found.pseudo_data).examples) == 4

    (subfolders / "bottle/speck.png").rename(write(subfolders, {"cup/.keep": ""}) / "cup/speck.png")
    with pytest.raises(CamoflowError, match="Only 0 of the 1 examples of 'cup'"):
        camoflow.generate_pseudo(**request)


def test_a_run_that_stops_at_the_sheet_is_taken_up_by_the_full_one(workspace, subfolders, drawn, tmp_path, caplog):
    def stages():
        said = [message for message in caplog.messages if message.startswith("Stage")]
        caplog.clear()
        return [message.partition(":")[0] for message in said]

    caplog.set_level(logging.INFO, "camoflow")
    request = (subfolders, drawn / "litter/scenes", "litter", tmp_path / "out")
    stopped = camoflow.discover(*request, sheet_only=True, **QUICK)
    assert stopped.cut_outs == {"bottle": 3, "瓶": 1}
    assert list((tmp_path / "out").iterdir()) == [stopped.sheet]
    assert stages() == ["Stage 1 of 2", "Stage 2 of 2"]
    sheet = stopped.sheet.read_bytes()

    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("camoflow.components.pseudo.preparation.cut_out_examples")  # it must not be needed again
        camoflow.discover(*request, epochs=1, **QUICK)
    assert stages() == [f"Stage {number} of 6" for number in range(1, 7)]
    with pytest.raises(CamoflowError, match="already exists"):
        camoflow.discover(*request, sheet_only=True, **QUICK)
    assert stopped.sheet.read_bytes() == sheet

    theirs = write(tmp_path / "theirs", {"examples.jpg": photo()})
    with pytest.raises(CamoflowError, match=r"examples\.jpg' already exists"):
        camoflow.discover(*request[:3], theirs, sheet_only=True, **QUICK)


def test_boxes_drawn_on_the_scenes_are_the_examples(workspace, drawn, tmp_path, monkeypatch):
    def whole_boxes(prompts, **_):
        masks = [np.zeros(image.shape[:2], bool) for image, _ in prompts]
        for mask, (_, box) in zip(masks, prompts, strict=True):
            mask[slices(map(round, box.xyxy))] = True
        return masks

    def draw(photo, label, count, tags=("right",)):
        corners = [(10 + 5 * number, len(label) * 10, 40 + 5 * number, 90) for number in range(count)]
        boxes = tuple(TaggedBox(Box(xyxy, label), tags, drawn=True) for xyxy in corners)
        record_changes(workspace.store, "survey", [ReviewChange(photo, added_boxes=boxes)])

    def cut_outs(**options):
        request = {"scenes": drawn / "litter/scenes", "name": "litter", "out": tmp_path / "out"}
        return camoflow.discover(**request, sheet_only=True, **options).cut_outs

    monkeypatch.setattr("camoflow.components.pseudo.preparation.segment", whole_boxes)
    first, second, third, *_ = stored(workspace, camoflow.ingest(drawn / "litter/scenes", "survey").reference).samples
    draw(stored(workspace, camoflow.ingest(drawn / "litter/test", "elsewhere").reference).samples[0], "net", 1)
    with pytest.raises(CamoflowError, match=r"no boxes are drawn on .* `camoflow browse .*scenes`"):
        cut_outs()

    draw(first, "", 1)
    assert cut_outs() == {"litter": 1}
    draw(second, "can", 12)
    draw(second, "stone", 1, tags=("wrong",))
    assert cut_outs() == {"can": 13}
    draw(third, "bottle", 2)
    with pytest.raises(CamoflowError, match=f"drawn on '{first.name}' has no label"):
        cut_outs()
    record_changes(workspace.store, "survey", [ReviewChange(first, ("reject",))])
    assert cut_outs() == {"bottle": 2, "can": 12}
    assert cut_outs(label="can", shots=3) == {"can": 3}


def test_a_night_trains_the_kinds_that_its_recipe_lists(workspace, subfolders, drawn, tiny, tmp_path):
    write(subfolders, {"cup/not-asked-for.png": photo()})
    changes = {"examples": str(subfolders), "label": ["瓶", "bottle"], "test": {}, "browse": False, "pseudo": QUICK}
    recipe = discovery_recipe(tmp_path / "recipe.yaml", drawn, tiny, models={"idle": {"epochs": 1}}, **changes)
    night = camoflow.night(recipe, "2026-01-01")
    assert json.loads(parameters_of(workspace, night.model)["kinds"]) == ["bottle", "瓶"]
