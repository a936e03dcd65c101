"""The four baselines against the keys and outputs of the official networks, and against their scripts' processing."""

import json
import os
import zlib
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.cod.objects import as_prediction
from camoflow.components.devices import mixed_precision
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predictions
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.official_checkpoints import read_official_checkpoint
from camoflow.components.support import checksums
from tests.helpers import REAL_DATA, needs_real_data, official_weights, photo

CPU = torch.device("cpu")
BASELINES = ["sinet", "pfnet", "c2fnet", "zoomnet"]


def filled(key, shape):
    """The weights that the reference outputs were made with."""
    noise = np.random.default_rng([0, zlib.crc32(key.encode())]).uniform(-1, 1, shape)
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if len(shape) > 1:
        gain = 112 if key.endswith(".fuse.0.weight") else 1.75
        return torch.tensor(gain * noise / np.sqrt(np.prod(shape[1:]))).float()
    return torch.tensor(noise / 10 if key.endswith(("bias", "running_mean")) else 1 + noise / 4).float()


def by_the_official_script(architecture, model, image):
    """Probabilities in 0-255, before any stretching."""
    height, width = image.shape[:2]
    side = model.settings.input_side
    if architecture == "zoomnet":
        normalised = normalise(as_batch([image], CPU))[0].permute(1, 2, 0).numpy()
        scales = [as_batch([cv2.resize(normalised, (n, n))], CPU) for n in (side * 3 // 2, side, side // 2)]
        probabilities = model.logits_of_scales(*scales)[0, 0].sigmoid().numpy()
        return np.floor(255 * cv2.resize(probabilities, (width, height)))
    logits = model(as_batch([np.array(Image.fromarray(image).resize((side, side), Image.BILINEAR))], CPU))
    if architecture == "pfnet":
        small = Image.fromarray((255 * logits[0, 0].sigmoid()).numpy().astype(np.uint8))
        return np.array(small.resize((width, height), Image.BILINEAR), float)
    resized = F.interpolate(logits, (height, width), mode="bilinear", align_corners=architecture == "sinet")
    return 255 * resized[0, 0].sigmoid().numpy()


@needs_real_data
@pytest.mark.parametrize("architecture", BASELINES)
@torch.no_grad()
def test_a_checkpoint_gives_the_official_logits_and_maps(architecture, tmp_path):
    keys = json.loads((REAL_DATA / f"official/{architecture}.keys.json").read_bytes())
    weights = {key: filled(key, entry["shape"]) for key, entry in keys.items()}
    torch.save(weights, tmp_path / "a.pth", _use_new_zipfile_serialization=architecture == "zoomnet")
    as_from_a_gpu = (tmp_path / "a.pth").read_bytes().replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0")
    if architecture != "zoomnet":  # a zip file has checksums
        (tmp_path / "a.pth").write_bytes(as_from_a_gpu)
    model = read_official_checkpoint(tmp_path / "a.pth", architecture, CPU)

    reference = np.load(REAL_DATA / f"official/{architecture}.npz")
    model.settings = replace(model.settings, input_side=reference["logits"].shape[-1])
    logits = model.logits_of([reference["image"]]).numpy()
    assert np.abs(logits - reference["logits"]).max() < 5e-5 * np.ptp(reference["logits"])
    for image in (photo(0, 701, 333), photo(1, 90, 61)):
        (predicted,) = predictions(model, [image])
        assert np.abs(predicted.map - by_the_official_script(architecture, model, image)).max() <= 1.5


class RunsCode:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize("is_zip", [True, False], ids=["new format", "old format"])
def test_what_is_no_checkpoint_of_the_network_is_refused_and_never_run(tmp_path, is_zip):
    save = partial(torch.save, _use_new_zipfile_serialization=is_zip)
    weights = official_weights("c2fnet")
    file = tmp_path / "a.pth"
    refusals = {
        "holds code, which is never run": {"weight": RunsCode(tmp_path / "ran")},
        "holds no weights": [1, 2],
        "lacks 'classifier.bias'": {name: weight for name, weight in weights.items() if name != "classifier.bias"},
        "also has 'edge.weight'": weights | {"edge.weight": torch.ones(1)},
        r"shape \[2\] instead of \[1\]": weights | {"classifier.bias": torch.ones(2)},
        "diverged": weights | {"classifier.bias": torch.tensor([torch.nan])},
    }
    for message, content in refusals.items():
        save(content, file)
        with pytest.raises(CamoflowError, match=message):
            read_official_checkpoint(file, "c2fnet", CPU)
    assert not (tmp_path / "ran").exists()

    save({"epoch": 3, "state_dict": {f"module.{name}": weight for name, weight in weights.items()}}, file)
    assert torch.equal(read_official_checkpoint(file, "c2fnet", CPU).head.bias, weights["classifier.bias"])
    with pytest.raises(CamoflowError, match="It is c2fnet's"):
        read_official_checkpoint(file, "zoomnet", CPU)
    for damaged in (file.read_bytes()[:100_000], file.read_bytes()[:-100], b"<html>Quota exceeded</html>", b""):
        file.write_bytes(damaged)
        with pytest.raises(CamoflowError, match="is damaged"):
            read_official_checkpoint(file, "c2fnet", CPU)


@pytest.mark.parametrize("architecture", BASELINES)
@torch.no_grad()
def test_a_checkpoint_of_format_1_keeps_its_resizing(architecture, build, tmp_path):
    model = build(architecture).eval()
    save_checkpoint(model, architecture, tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    del description["settings"]["official_resizing"], description["settings"]["full_precision"]
    (tmp_path / "model.json").write_text(json.dumps(description | {"format": 1}))
    checksums.seal(tmp_path)

    image, side = photo(0, 701, 333), model.input_side
    with mixed_precision(CPU):
        logits = model(as_batch([cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)], CPU))
    (predicted,) = predictions(load_checkpoint(tmp_path, CPU), [image])
    assert (predicted.map == as_prediction(image, logits[0, 0].float()).map).all()
