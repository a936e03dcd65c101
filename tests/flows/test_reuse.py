"""A result is reused while all that decides it is the same, and only then."""

import json
import os
import shutil
import sys
from importlib import import_module, invalidate_caches, reload
from pathlib import Path

import pytest
import torch

import camoflow
from camoflow.components.architectures import new_model
from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.cod.dinocod.model import DinoCodSettings
from camoflow.components.errors import CamoflowError
from camoflow.components.support.source_code import modules_fingerprint
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from tests.helpers import ROOT, cli, install_plugin, write


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_fingerprint_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def fingerprint(net="from . import layers\nimport numpy", layers="def f():\n    import helper", helper="x = 1"):
        files = {"own/__init__.py": "", "own/net.py": net, "own/layers.py": layers, "helper.py": helper}
        write(tmp_path, files)
        invalidate_caches()
        return modules_fingerprint(["own.net"], packages=["own"])

    first = fingerprint()
    assert fingerprint(layers='"""Doc."""\n\ndef f( ):\n    """Doc."""\n    import helper  # why') == first
    assert fingerprint(helper="x = 2") != first
    # What runs is what was loaded, whatever the file says by now.
    helper = import_module("helper")
    loaded = fingerprint(helper="x = 2")
    assert fingerprint(helper="x = 3") == loaded
    reload(helper)
    assert fingerprint(helper="x = 3") != loaded
    del sys.modules["helper"]


def test_a_plugins_new_code_trains_anew_and_never_runs_on_old_weights(workspace, drawn, tmp_path, monkeypatch):
    name, source = install_plugin(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(source.parent), str(ROOT)]))
    training = ["train", name, "--data", drawn / "train", "--name", "mine", "--epochs", 1, "--set", "input_side=32"]
    cli(*training)
    original = source.read_text()

    source.write_text(original.replace("smoothing=1", "smoothing=20"))
    assert cli("predict", "mine@1", drawn / "test", "--out", tmp_path / "same", "--json")["images"] == 6

    source.write_text(original.replace("return self.layers(", "return 3 - self.layers("))
    refused = cli("predict", "mine@1", drawn / "test", "--out", tmp_path / "other", ok=False)
    assert "The code of 'tinynet' has changed since this model was trained" in refused.stderr
    again = cli(*training, "--json")
    assert (again["reused"], again["version"]) == (False, 2)


def test_a_change_to_the_prediction_code_scores_anew(workspace, drawn, tiny, tmp_path, monkeypatch):
    camoflow.train("dinocod", drawn / "train", "moths", **tiny.settings("dinocod"))
    before = camoflow.evaluate("moths", drawn / "test").datasets["test"].metrics
    shutil.copytree(ROOT / "camoflow", tmp_path / "edited/camoflow", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "edited/camoflow/components/cod/dinocod/model.py").open("a") as file:
        file.write("\nDinoCod.squash = lambda self, pixels: Segmenter.squash(self, 255 - pixels)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "edited"))
    after = cli("evaluate", "moths", "--data", drawn / "test", "--json")
    assert not after["reused"]
    assert after["datasets"]["test"]["metrics"] != before


def test_a_backbone_counts_by_its_loaded_weights_and_config_and_not_by_its_place(workspace, drawn, tiny, tmp_path):
    def train(backbone):
        settings = tiny.settings("dinocod") | {"backbone": str(backbone)}
        return camoflow.train("dinocod", drawn / "train", "moths", **settings)

    train(tiny.dino)
    copy = Path(shutil.copytree(tiny.dino, tmp_path / "copy"))
    write(copy, {"pytorch_model.bin": b"never loaded", "onnx/model.bin": b"nor this"})
    edit_json(copy / "config.json", transformers_version="99")
    assert train(copy).reused
    assert camoflow.predict("moths", drawn / "test", tmp_path / "out", backbone=str(copy)).images == 6

    edit_json(copy / "config.json", layer_norm_eps=0.5)
    with pytest.raises(CamoflowError, match=r"config\.json of .* is not the one that this model was trained on"):
        camoflow.predict("moths", drawn / "test", tmp_path / "never", backbone=str(copy))
    assert not train(copy).reused


def test_a_schedulers_config_is_part_of_what_was_generated(workspace, drawn, tiny, tmp_path):
    inpainter = Path(shutil.copytree(tiny.inpainter, tmp_path / "inpainter"))

    def reused(folder):
        settings = {"inpainter": str(folder), "gate": tiny.clip, "steps": 1, "gate_threshold": 0}
        return camoflow.generate_camdiff(drawn / "test", "painted", **settings).reused

    assert (reused(tiny.inpainter), reused(inpainter)) == (0, 6)
    edit_json(inpainter / "scheduler/scheduler_config.json", beta_end=0.01)
    assert reused(inpainter) == 0


def test_the_segmenters_weights_are_part_of_a_request_only_if_it_needs_them(workspace, drawn, tmp_path):
    from camoflow.components.datasets.ingest.folder import read_folder
    from camoflow.components.pseudo.request import Materials
    from camoflow.components.pseudo.settings import PseudoSettings
    from camoflow.flows.inputs.materials import cutting_key

    def key(examples, weights):
        write(tmp_path, {"model.safetensors": weights})
        blobs = workspace.store.blobs
        materials = Materials("bottle", read_folder(drawn / "litter" / examples, blobs).dataset.samples, (), ())
        return cutting_key(materials, PseudoSettings(segmenter=str(tmp_path), background_rule="none"), blobs)

    assert key("scenes", b"one") != key("scenes", b"other")
    assert key("examples", b"one") == key("examples", b"other")


def test_a_model_from_the_hub_is_loaded_at_the_revision_that_it_was_trained_on(tmp_path):
    cpu = torch.device("cpu")
    save_checkpoint(new_model("dinocod", DinoCodSettings(backbone="facebook/dinov2-small"), cpu), "dinocod", tmp_path)
    revision = json.loads((tmp_path / "model.json").read_text())["revisions"]["backbone"]
    assert len(revision) == 40
    assert load_checkpoint(tmp_path, cpu).settings.backbone == f"facebook/dinov2-small@{revision}"


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_damaged_weights_never_predict_and_are_not_reused(
    workspace, drawn, tiny, tmp_path, request, monkeypatch, store
):
    if store == "s3":
        monkeypatch.setenv("CAMOFLOW_STORE", request.getfixturevalue("bucket"))

    def train():
        return camoflow.train("dinocod", drawn / "train", "moths", **tiny.settings("dinocod"))

    train()
    registry = Registry(Tracker(workspace))
    with (registry.checkpoint(registry.find("moths")) / "weights.safetensors").open("r+b") as weights:
        weights.seek(-300_000, os.SEEK_END)
        weights.write(bytes(256_000))
    if store == "s3":  # that was only the cached copy
        assert camoflow.predict("moths", drawn / "test", tmp_path / "out").images == 6
        assert train().reused
    else:
        with pytest.raises(CamoflowError, match=r"moths@1 is damaged: .*weights\.safetensors"):
            camoflow.predict("moths", drawn / "test", tmp_path / "out")
        assert not train().reused
        assert camoflow.predict("moths", drawn / "test", tmp_path / "out").images == 6
