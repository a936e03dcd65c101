"""Models that leave their workspace in one file, and arrive in another."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import mlflow
import numpy as np
import pytest
import torch
from PIL import Image

import camoflow
from camoflow.components.architectures import ARCHITECTURES, model_class, new_model
from camoflow.components.datasets.demo_images import draw_littered_ground
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predictions
from camoflow.components.model_file import write_model_file
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.judging.promotion import consider
from camoflow.infra.workspace import Workspace
from tests import fixed_models
from tests.helpers import install_plugin, photo, write
from tests.tiny_models import FAINT_BOXES

RECEIVER = """
import json, sys
from pathlib import Path
import camoflow

def answer(boxes, grey):
    return [[[*box.xyxy, box.label, box.score, box.kept] for box in boxes], None if grey is None else grey.tolist()]

files = sorted(Path().glob("*.camoflow"))
answers = {"loaded": {}, "imported": {}}
for file in files:
    result = camoflow.load(file, "cpu")("photo.png")
    answers["loaded"][file.stem] = answer(result.all_boxes, None if result.map is None else (result.map * 255).round())
assert not {"mlflow", "prefect"} & set(sys.modules)
assert not Path("home").exists()

from camoflow.components.model import predictions
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.workspace import Workspace

for file in files:
    camoflow.import_model(file, f"their-{file.stem}")
    file.unlink()
    (found,) = predictions(open_model(Workspace.current(), f"their-{file.stem}", "cpu").model, [result.image])
    answers["imported"][file.stem] = answer(found.boxes, found.map)
Path("answers.json").write_text(json.dumps(answers))
"""


def put_on_hub(folder, cache):
    """A hub id for the network in `folder`, which only this `cache` knows."""
    repository, revision = cache / f"models--maker--{Path(folder).name}", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / revision, dirs_exist_ok=True)
    write(repository, {"refs/main": revision})
    return f"maker/{Path(folder).name}"


def test_every_architecture_gives_the_same_predictions_on_a_machine_that_has_nothing(
    tiny, drawn, blobs, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    image, _ = draw_littered_ground(np.random.default_rng(0))
    image = image[:128, :160]
    there = write(tmp_path / "there", {"photo.png": image})
    litter = split_for_training([read_folder(drawn / "litter/test", blobs).dataset], None, blobs)
    expected = {}
    for architecture in ARCHITECTURES:
        if architecture == "yolo" and not find_spec("ultralytics"):
            continue
        settings = tiny.settings(architecture) | (FAINT_BOXES if architecture == "exemplar" else {})
        for setting in {"backbone", "checker"} & set(settings):
            settings[setting] = put_on_hub(settings[setting], tmp_path / "hub")
        model = new_model(architecture, model_class(architecture).Settings(**settings), torch.device("cpu"))
        if model.task == "masks":  # with its first batch statistics, an untrained network's map is flat
            with torch.no_grad():
                for _ in range(3):
                    model.train().predict([image, photo()])
        elif architecture == "found":
            torch.nn.init.ones_(model.head.bias)  # so that it finds an object
        elif architecture == "student":
            torch.nn.init.constant_(model.network.output.bias[:1], 3)
        elif model.needs_training:
            model.before_training(litter)
            model.calibrate(litter)
        (found,) = predictions(model, [image])
        assert found.boxes if found.map is None else np.ptp(found.map) > 0, f"{architecture} finds nothing"
        boxes = [[*box.xyxy, box.label, box.score, box.kept] for box in found.boxes]
        expected[architecture] = [boxes, None if found.map is None else found.map.tolist()]
        write_model_file(model, architecture, there / f"{architecture}.camoflow")
    shutil.rmtree(tmp_path / "hub")

    nothing = {"HF_HUB_CACHE": str(there / "hub"), "HF_HUB_OFFLINE": "1", "CAMOFLOW_HOME": str(there / "home")}
    done = subprocess.run(
        [sys.executable, "-c", RECEIVER], cwd=there, env=os.environ | nothing, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for way, answers in json.loads((there / "answers.json").read_text()).items():
        assert [name for name in expected if answers[name] != expected[name]] == [], way


@pytest.fixture(scope="module")
def sent(tmp_path_factory, drawn, tiny):
    """A trained model as plain.camoflow and thumbprints.camoflow, and the maker's maps of the test set."""
    folder = tmp_path_factory.mktemp("sent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMOFLOW_HOME", str(folder / "maker"))
        camoflow.train("dinocod", drawn / "train", "moths", **tiny.settings("dinocod"))
        camoflow.predict("moths", drawn / "test", folder / "maps")
        camoflow.export_model("moths", folder / "plain.camoflow")
        camoflow.export_model("moths", folder / "thumbprints.camoflow", thumbprints=True)
    shutil.rmtree(folder / "maker")
    return folder


def maps_in(folder):
    maps = {file.name: file.read_bytes() for file in folder.glob("masks/*")}
    assert maps
    return maps


def test_a_file_predicts_as_its_model_did_and_needs_no_workspace(sent, workspace, drawn, tmp_path, command):
    command("predict", sent / "plain.camoflow", drawn / "test", "--out", tmp_path / "maps")
    assert maps_in(tmp_path / "maps") == maps_in(sent / "maps")
    assert not workspace.root.exists()
    for option, message in [({"backbone": "other"}, "holds its own"), ({"input_side": 70}, "--set cannot")]:
        with pytest.raises(CamoflowError, match=message):
            camoflow.predict(sent / "plain.camoflow", drawn / "test", tmp_path / "refused", **option)


def test_a_file_holds_no_path_and_by_default_nothing_of_the_photos(sent, hidden, tmp_path_factory):
    plain, with_thumbprints = ((sent / f"{name}.camoflow").read_bytes() for name in ("plain", "thumbprints"))
    assert str(tmp_path_factory.getbasetemp()).encode() not in plain + with_thumbprints
    for trace in (hidden.samples[0].image, hidden.samples[0].thumbprint):
        assert trace.encode() not in plain
        assert trace.encode() in with_thumbprints


def test_a_refused_file_leaves_nothing_behind(sent, workspace, drawn, tmp_path):
    cut = write(tmp_path, {"cut.camoflow": (sent / "plain.camoflow").read_bytes()[:5000]}) / "cut.camoflow"
    for attempt in (
        lambda: camoflow.import_model(cut, "theirs"),
        lambda: camoflow.predict(str(cut), drawn / "test", tmp_path / "out"),
        lambda: camoflow.evaluate(str(cut), drawn / "test"),
    ):
        with pytest.raises(CamoflowError, match="cut short"):
            attempt()
    assert list(tmp_path.iterdir()) == [cut]


def test_evaluation_claims_no_more_than_the_file_lets_it_check(sent, workspace, drawn, tmp_path):
    mixed = shutil.copytree(drawn / "test", tmp_path / "mixed")
    for folder in (drawn / "train").iterdir():
        first = min(folder.iterdir())
        with Image.open(first) as picture:  # smaller, so that its hash does not give it away
            smaller = picture.resize((picture.width // 2, picture.height // 2), Image.Resampling.NEAREST)
        smaller.save(mixed / folder.name / "seen.png")
    # Imported and exported again, with or without thumbprints, a model knows what it knew.
    for name in ("plain", "thumbprints"):
        camoflow.import_model(sent / f"{name}.camoflow", name)
        camoflow.export_model(name, tmp_path / f"{name}.camoflow", thumbprints=True)

    for model in ("plain", tmp_path / "plain.camoflow"):
        scores = camoflow.evaluate(model, mixed).datasets["mixed"]
        assert (scores.images, scores.metrics, len(scores.unchecked), scores.all_images.images) == (0, {}, 7, 7)
    scores = camoflow.evaluate(tmp_path / "thumbprints.camoflow", mixed).datasets["mixed"]
    assert (scores.images, list(scores.leaked), scores.unchecked) == (6, ["seen"], {})


def test_an_imported_model_is_an_ordinary_version_that_displaces_nothing_unjudged(
    sent, workspace, drawn, tiny, tmp_path, command
):
    camoflow.train("dinocod", drawn / "test", "moths", **tiny.settings("dinocod"))
    printed = command("import-model", sent / "plain.camoflow", "--name", "moths")
    assert "registered as moths@2" in printed
    assert "'moths' still means moths@1" in printed
    assert "`camoflow promote moths@2`" in printed
    assert open_model(workspace, "moths").reference == "moths@1"
    again = camoflow.import_model(sent / "plain.camoflow", "moths")
    assert (again.version, again.reused, again.knows_training_photos) == (2, True, False)

    assert camoflow.promote("moths@2").champion == 2
    night = consider(workspace, "moths@1")
    assert (night.champion, "no record of its training photos" in night.reason) == (2, True)
    assert camoflow.gc(keep=1, confirm=lambda _: True).deleted
    assert camoflow.check().lost == []
    camoflow.predict("moths", drawn / "test", tmp_path / "maps")
    assert maps_in(tmp_path / "maps") == maps_in(sent / "maps")
    stored = max(workspace.root.rglob("MLmodel"), key=lambda file: file.stat().st_mtime)
    served = mlflow.pyfunc.load_model(str(stored.parent)).predict(photo()[None])
    assert (served[0] == camoflow.load(sent / "plain.camoflow")(photo()).map).all()
    assert camoflow.rollback("moths").champion == 1


def test_with_thumbprints_an_imported_model_is_compared_on_photos_that_it_has_not_seen(sent, workspace, drawn, tiny):
    camoflow.train("dinocod", drawn / "test", "other-photos", **tiny.settings("dinocod"))
    camoflow.train("dinocod", drawn / "train", "same-photos", **tiny.settings("dinocod"))
    assert camoflow.import_model(sent / "thumbprints.camoflow", "other-photos").comparison.photos > 0
    unjudged = camoflow.import_model(sent / "thumbprints.camoflow", "same-photos").comparison
    assert (unjudged.photos, unjudged.default) == (0, "same-photos@1")


def test_a_detector_keeps_its_kinds_and_threshold_and_is_told_how_to_get_onnx(
    workspace, tmp_path, monkeypatch, command
):
    fixed_models.register(monkeypatch)
    monkeypatch.chdir(tmp_path)
    assert "Wrote litter.camoflow" in command("export-model", "kinds", "--out", "litter.camoflow")
    camoflow.import_model("litter.camoflow", "litter")
    for reference in ("litter.camoflow", "litter"):
        detector = open_model(Workspace.current(), reference)
        assert (detector.kinds, detector.own_threshold, detector.seen) == (("bag", "can", "cup"), 0.5, ())
    with pytest.raises(CamoflowError, match="already exists"):
        camoflow.export_model("litter", "litter.camoflow")
    with pytest.raises(CamoflowError, match=r"`camoflow distil`.*--out litter\.camoflow"):
        camoflow.export_model("litter", "litter.onnx")


def test_a_model_of_ones_own_travels_to_where_its_code_is_installed(tmp_path, monkeypatch):
    name, _ = install_plugin(tmp_path / "site")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        model = model_class(name)(model_class(name).Settings(input_side=64))
        write_model_file(model, name, tmp_path / "mine.camoflow")
        (expected,) = predictions(model, [photo()])
        assert np.allclose(camoflow.load(tmp_path / "mine.camoflow")(photo()).map * 255, expected.map)
    del sys.modules[type(model).__module__]
    with pytest.raises(CamoflowError, match=f"no architecture '{name}'"):
        camoflow.load(tmp_path / "mine.camoflow")
