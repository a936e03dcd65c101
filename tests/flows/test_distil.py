"""From a teacher to a small detector, its ONNX file, and recipes that count with one."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import yaml

import camoflow
from camoflow.components.datasets.reviews import ReviewChange, TaggedBox
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.shapes import Box
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.judging.contest import validation_photos
from camoflow.infra.store.reviews import record_changes
from tests import drawn_footage, fixed_models
from tests.drawn_footage import BAG, BOTTLE, FAINT_BOTTLE, drifting, water, with_squares
from tests.helpers import discovery_recipe, write
from tests.test_docs import blocks
from tests.tiny_models import FAINT_BOXES


@pytest.fixture(autouse=True)
def stand_ins(workspace, monkeypatch):
    drawn_footage.register(monkeypatch)
    fixed_models.register(monkeypatch)


@pytest.fixture
def scenes(tmp_path):
    """Each has a bottle, a bag, and a bottle that the teacher is unsure of."""
    photos = {}
    for seed in range(12):
        heights = np.random.default_rng(seed).integers(20, 160, 3)
        squares = zip((40 + 5 * seed, 150, 280 - 5 * seed), heights, (BOTTLE, BAG, FAINT_BOTTLE), strict=True)
        photos[f"{seed}.png"] = with_squares(water(seed=seed), squares)
    return write(tmp_path / "scenes", photos)


def test_real_weights_learn_both_kinds_and_count_and_travel_as_onnx(scenes, tmp_path):
    distilled = camoflow.distil("colours", scenes, "small", epochs=1, views=1280, view_side=128)
    assert (distilled.scenes, distilled.objects) == (12, 24)
    assert distilled.agreement > 0.9
    footage = write(tmp_path / "river", {"a.mp4": drifting(bottles=2, bags=1)})
    assert camoflow.count("small", footage, tmp_path / "counted").by_kind == {"bottle": 2, "bag": 1}

    file = camoflow.export_model("small", tmp_path / "litter.onnx").out
    assert b"/camoflow/" not in file.read_bytes()
    photo = with_squares(water(702, 402, seed=99), [(600, 300, BOTTLE), (50, 70, BAG)])
    (tmp_path / "photo.jpg").write_bytes(encode_png(photo))
    example = next(block for block in blocks("docs/serving.md", "python") if "onnxruntime" in block)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    centres = {}
    for line in printed.replace("[", " ").replace("]", " ").splitlines():
        name, _, *corners = line.split()
        centres[name] = np.array(corners, float).reshape(2, 2).mean(axis=0).tolist()
    assert centres == {"bottle": pytest.approx([600, 300], abs=3), "bag": pytest.approx([50, 70], abs=3)}
    session = onnxruntime.InferenceSession(file)
    assert [output.ndim for output in session.run(None, {"image": photo[None, :1, :3]})] == [2, 1, 1]


def test_answers_overrule_the_teacher_whose_boxes_never_pass_for_real_labels(workspace, scenes, tiny, command):
    photo = open_data(workspace, scenes, "images").dataset.samples[0]
    bottle, bag, _ = sorted(open_model(workspace, "colours").on_samples([photo])[0].boxes, key=lambda box: box.xyxy)
    missed = Box((200, 5, 215, 15), "bag")
    answers = (TaggedBox(Box(bottle.xyxy, "bottle"), ("wrong",)), TaggedBox(missed, ("right",)))
    record_changes(workspace.store, "survey", [ReviewChange(photo, added_boxes=answers)])

    settings = [word for name, value in tiny.settings("student").items() for word in ("--set", f"{name}={value}")]
    distil = ("distil", "colours", "--scenes", scenes, "--name", "small", *settings)
    assert "24 objects that colours finds in 12 photos. The small detector is small@1." in command(*distil)
    student = open_model(workspace, "small")
    (taught,) = (sample for sample in student.seen if sample.image == photo.image)
    assert {box.xyxy for box in taught.boxes if not box.crowd} == {missed.xyxy, bag.xyxy}
    assert any(sample.split == "validation" for sample in student.seen)
    assert validation_photos(student) == []
    assert json.loads(command(*distil, "--json"))["reused"]


@pytest.mark.parametrize(
    ("teacher", "changes", "message"),
    [
        ("left", {}, "is for detectors, and left gives maps"),
        ("colours", {"view_side": 150}, "a multiple of 32"),
        ("colours", {"label": "can"}, "the teacher's labels are used"),
        ("colours", {}, "colours finds nothing in"),
    ],
)
def test_what_cannot_be_taught_is_refused(tmp_path, tiny, teacher, changes, message):
    empty = write(tmp_path / "empty", {f"{seed}.png": water(seed=seed) for seed in range(3)})
    with pytest.raises(CamoflowError, match=message):
        camoflow.distil(teacher, empty, "small", **tiny.settings("student") | changes)


def test_a_night_counts_the_new_footage_and_may_distil_first(workspace, drawn, tiny, tmp_path, command):
    from camoflow.flows.execution.prefect_session import prefect_server

    write(tmp_path / "river", {"a.mp4": drifting(bottles=2, bags=1)})
    counting = {"footage": "river", "out": "survey", "line": [160, 0, 160, 180], "title": "The weir"}
    only_counting = {"job": "count", "name": "weir", "model": "colours", "count": counting}
    recipe = write(tmp_path, {"count.yaml": yaml.safe_dump(only_counting)}) / "count.yaml"
    with prefect_server(workspace):
        assert "counted 3 items in 1 new file, which makes 3 in all" in command("run", recipe)
        write(tmp_path / "river", {"b.mp4": drifting(bottles=1, bags=0)})
        night = camoflow.night(recipe)
        assert (night.counted.new_items, night.reported.total) == (1, 4)
        assert "The weir" in (tmp_path / "survey/report.html").read_text()

        whole_job = {
            "models": {"exemplar": tiny.settings("exemplar") | FAINT_BOXES},
            "distil": tiny.settings("student"),
            "count": {"footage": "river", "out": "by-student", "every": 1},
        }
        recipe = discovery_recipe(tmp_path / "all.yaml", drawn, tiny, browse=False, **whole_job)
        night = camoflow.night(recipe, "2026-01-01")
    assert night.small_model == night.survey.model == "bottles-small@1"
    assert len(json.loads((tmp_path / "by-student/count.json").read_text())["footage"]) == 2
    student, teacher = (open_model(workspace, name) for name in ("bottles-small", "bottles"))
    assert student.parameters["teacher"] == "bottles@1"
    assert {sample.image for sample in student.seen} >= {sample.image for sample in teacher.seen}
    with pytest.raises(CamoflowError, match="the teacher's own name"):
        camoflow.distil("bottles", drawn / "litter/scenes", "bottles", **tiny.settings("student"))
