"""A model as one file: what it holds, what is refused, and how it is used from Python."""

import gc
import hashlib
import json
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from safetensors.torch import load_file

import camoflow
from camoflow.components.architectures import model_class
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predictions
from camoflow.components.model_file import write_model_file
from camoflow.components.support import archive
from tests import fixed_models
from tests.helpers import encoded, needs, photo, write


def members_of(file):
    with ZipFile(file) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def repack(members, file, compression=ZIP_STORED, reseal=True):
    """With `reseal`, the checksums are made to fit, as anyone who edits a file on purpose would make them."""
    if reseal:
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in members.items() if name != "checksums.json"}
        members = members | {"checksums.json": json.dumps(hashes)}
    with ZipFile(file, "w", compression) as zip_file:
        for name, data in members.items():
            zip_file.writestr(name, data)


def edited(members, name, change):
    values = json.loads(members[name])
    change(values)
    return members | {name: json.dumps(values).encode()}


def exported(model, architecture, folder):
    write_model_file(model, architecture, folder / "model.camoflow")
    return folder / "model.camoflow"


@pytest.fixture(scope="module")
def good(tiny, tmp_path_factory):
    model_type = model_class("dinocod")
    model = model_type(model_type.Settings(**tiny.settings("dinocod")))
    return exported(model, "dinocod", tmp_path_factory.mktemp("good"))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary folders go."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.fixture
def refusal(tmp_path, scratch, monkeypatch):
    """Gives the message that bad.camoflow is refused with, having checked that nothing was fetched or left behind."""
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("it asked the hub"))

    def message():
        before = set(tmp_path.rglob("*"))
        with pytest.raises(CamoflowError, match=r"bad\.camoflow") as error:
            camoflow.load(tmp_path / "bad.camoflow")
        assert set(tmp_path.rglob("*")) == before
        return str(error.value)

    return message


def test_a_network_that_is_used_twice_is_held_once(build, tiny, tmp_path):
    model = build("exemplar", checker=str(shutil.copytree(tiny.dino, tmp_path / "copy")))
    networks = [name for name in members_of(exported(model, "exemplar", tmp_path)) if "/" in name]
    assert networks == ["backbone/config.json", "backbone/model.safetensors"]


@pytest.mark.parametrize(("architecture", "network"), [("dinocod", "dino"), ("tokencut", "vit")])
def test_pickled_weights_become_safetensors_and_nothing_else_of_their_folder_travels(
    architecture, network, build, tiny, tmp_path
):
    folder = shutil.copytree(getattr(tiny, network), tmp_path / "private")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    config = json.loads((folder / "config.json").read_text()) | {"_name_or_path": "private", "origin": str(folder)}
    write(folder, {"config.json": json.dumps(config), "private.png": photo()})
    model = build(architecture, backbone=str(folder))
    (expected,) = predictions(model, [photo()])

    file = exported(model, architecture, tmp_path)
    assert {Path(name).suffix for name in members_of(file)} == {".json", ".safetensors"}
    assert b"private" not in file.read_bytes()
    result = camoflow.load(file)(photo())
    if model.task == "masks":
        assert np.allclose(result.map * 255, expected.map)
    else:
        assert result.all_boxes == list(expected.boxes) != []


def test_a_backbone_that_timm_knows_by_name_needs_no_configuration_from_the_hub(tmp_path):
    pfnet = model_class("pfnet")
    file = exported(pfnet(pfnet.Settings(backbone="timm/resnet10t.c3_in1k")), "pfnet", tmp_path)
    assert json.loads(members_of(file)["backbone/config.json"]) == {"architecture": "resnet10t"}
    assert camoflow.load(file).architecture == "pfnet"


def test_the_same_model_gives_the_same_bytes(build, tmp_path):
    first, second = (exported(build("dinocod"), "dinocod", tmp_path / name) for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


@needs(find_spec("ultralytics"), "the yolo extra")
def test_yolo_leaves_its_starting_weights_behind_and_refuses_a_network_of_ones_own(tmp_path):
    yolo = model_class("yolo")
    file = exported(yolo(yolo.Settings(weights="/private/yolo11n.pt")), "yolo", tmp_path)
    assert b"private" not in members_of(file)["model.json"]
    stock = Path(find_spec("ultralytics").origin).with_name("cfg") / "models/11/yolo11.yaml"
    own = shutil.copy(stock, tmp_path / "yolo11n.yaml")
    with pytest.raises(CamoflowError, match=r"cannot be written.*'network'.*points outside"):
        write_model_file(yolo(yolo.Settings(network=str(own))), "yolo", tmp_path / "own.camoflow")
    assert not (tmp_path / "own.camoflow").exists()


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "Expected a file that"),
        (lambda data: encoded(photo()), "Expected a file that"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:1000] + data[2000:], "damaged"),
        (lambda data: flipped(data, len(data) // 2), "damaged"),
    ],
)
def test_damaged_and_foreign_files_are_refused(spoil, message, good, refusal, tmp_path):
    (tmp_path / "bad.camoflow").write_bytes(spoil(good.read_bytes()))
    assert message in refusal()


def test_a_missing_file_and_a_pytorch_checkpoint_are_refused(refusal, tmp_path):
    assert "There is no file" in refusal()
    torch.save({"weight": torch.zeros(1)}, tmp_path / "bad.camoflow")
    assert "Expected a file that" in refusal()


def test_changed_added_and_removed_parts_are_named(good, refusal, tmp_path):
    members = members_of(good)
    tampered = {
        "weights.safetensors": members | {"weights.safetensors": flipped(members["weights.safetensors"], -9)},
        "training_photos.json": members | {"training_photos.json": b"{}"},
    }
    for removed in ("backbone/model.safetensors", "checksums.json"):
        tampered[removed] = {name: data for name, data in members.items() if name != removed}
    for name, changed in tampered.items():
        repack(changed, tmp_path / "bad.camoflow", reseal=False)
        assert f"'{name}' is not what was exported" in refusal()


@pytest.mark.parametrize(
    "name", ["../config.json", "backbone/../../config.json", "{tmp}/config.json", "..\\config.json", "backbone/a.bin"]
)
def test_names_that_lead_out_and_pickles_are_refused(name, good, refusal, tmp_path):
    repack(members_of(good) | {name.format(tmp=tmp_path): b"{}"}, tmp_path / "bad.camoflow")
    assert "no part of a model" in refusal()


def test_oversized_and_compressed_files_are_refused(good, refusal, tmp_path, monkeypatch):
    repack(members_of(good), tmp_path / "bad.camoflow", ZIP_DEFLATED)
    assert "is compressed" in refusal()
    shutil.copy(good, tmp_path / "bad.camoflow")
    monkeypatch.setattr(archive, "MAX_JSON_BYTES", 200)
    assert "the limit is 200." in refusal()
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    assert "the limit is 1,000." in refusal()


def with_settings(**changes):
    return lambda description: description["settings"].update(changes)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("camoflow.json", lambda header: header.update(format=2), "from a newer camoflow"),
        ("model.json", lambda model: model.update(format=99), "from a newer camoflow"),
        ("model.json", lambda model: model.update(architecture="theirs"), "no architecture 'theirs'"),
        ("model.json", with_settings(backbone="someone/dinov2"), "points outside"),
        ("model.json", with_settings(backbone="."), "points outside"),
        ("model.json", with_settings(backbone=""), "points outside"),
        ("model.json", with_settings(network="nets/own.yaml"), "points outside"),
        ("model.json", lambda model: model["settings"].pop("backbone"), "points outside"),
        ("model.json", lambda model: model["folders"].update(backbone=".."), "points outside"),
        ("model.json", lambda model: model["fingerprints"].update(label=""), "not those of the networks"),
        ("model.json", with_settings(from_the_future=1), "do not make a model"),
        ("model.json", with_settings(input_side="wide"), "do not make a model"),
        ("backbone/config.json", lambda config: config.update(auto_map={"AutoModel": "own.Net"}), "points outside"),
        ("backbone/config.json", lambda config: config.update(model_args={"pretrained": True}), "points outside"),
    ],
)
def test_content_that_is_too_new_or_points_elsewhere_is_refused(name, change, message, good, refusal, tmp_path):
    repack(edited(members_of(good), name, change), tmp_path / "bad.camoflow")
    assert message in refusal()


def test_a_loaded_model_takes_paths_bytes_pil_images_and_arrays_and_tidies_up(good, scratch, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = write(tmp_path, {"sideways.png": encoded(np.rot90(photo()), exif=exif)}) / "sideways.png"
    model = camoflow.load(good)
    expected = model(photo())
    assert expected.map.shape == (64, 96)
    assert 0 <= expected.map.min() < expected.map.max() <= 1
    with Image.open(sideways) as opened:
        for image in (sideways, str(sideways), sideways.read_bytes(), opened):
            assert (model(image).map == expected.map).all()
    assert [result.map.shape for result in model.each([photo(0, 30, 20), sideways])] == [(20, 30), (64, 96)]
    assert expected.overlay().size == (96, 64)

    for mistake, message in [(photo() / 255, "multiply them by 255"), ("gone.jpg", "gone.jpg"), ([sideways], "`each`")]:
        with pytest.raises(CamoflowError, match=message):
            model(mistake)
    with pytest.raises(CamoflowError, match="is for detectors"):
        model(photo(), threshold=0.5)


def test_the_unpacked_files_last_as_long_as_the_model(good, scratch):
    model = camoflow.load(good)
    assert list(scratch.glob("camoflow-*"))
    del model
    gc.collect()
    assert not list(scratch.glob("camoflow-*"))


def test_a_loaded_detector_gives_the_boxes_that_reach_the_threshold(tmp_path, monkeypatch):
    fixed_models.register(monkeypatch)
    model = camoflow.load(exported(fixed_models.Kinds(fixed_models.KindsSettings()), "kinds", tmp_path))
    assert (model.labels, model.threshold) == (("bag", "can", "cup"), 0.5)
    result = model(photo(0, 320, 240))
    assert [box.label for box in result.boxes] == ["can", "can", "bag"]
    assert (len(result.all_boxes), result.map) == (4, None)
    assert repr(result) == "<Result for a 320×240 image: boxes=3>"
    assert result._repr_jpeg_().startswith(b"\xff\xd8")
    assert [box.label for box in model(photo(), threshold={"can": 0.6, "cup": 0.2}).boxes] == ["can", "cup", "bag"]
