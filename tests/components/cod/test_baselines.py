from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from camoflow.components.architectures import model_class, new_model
from camoflow.components.cod.baselines.adaxw import AdaXW
from camoflow.components.cod.losses import boundary_weight
from camoflow.components.cod.onnx_export import export_onnx
from camoflow.components.datasets.blobs import MemoryBlobs, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.devices import choose_device
from camoflow.components.model import predictions
from camoflow.components.nn.onnx_files import TOLERANCE
from camoflow.components.training.loop import fit
from tests.helpers import REAL_DATA, needs_real_data, one_in_ci, photo

BASELINES = ["sinet", "pfnet", "c2fnet", "zoomnet"]


def test_sinets_blur_starts_as_published_and_its_rate_decays_anew_each_late_epoch(build):
    model = build("sinet")
    assert model.blur[0, 0].diagonal()[[0, 15]].tolist() == pytest.approx([1.914e-6, 0.0056965], rel=2e-3)
    assert [model.rate_factor(10 * epoch + 1, 390) for epoch in (28, 29, 30)] == pytest.approx([1, 0.1, 0.01])
    assert torch.equal(model.twin[0][0].conv1.weight, model.resnet.layer3[0].conv1.weight)


def test_the_boundary_weight_is_the_square_window_average():
    mask = (torch.rand(1, 1, 40, 50) > 0.5).float()
    torch.testing.assert_close(boundary_weight(mask), 1 + 5 * (F.avg_pool2d(mask, 31, 1, 15) - mask).abs())


def test_adaxw_on_a_worked_step():
    weight = torch.nn.Parameter(torch.ones(1))
    weight.grad = torch.tensor([3.0])
    AdaXW([weight], 0.1).step()
    # The gradient is clamped to 0.5: the moments are 0.05 and 2.5e-5, and the step is 0.1 × 0.01 × 0.05 / 0.005.
    assert weight.item() == pytest.approx(1 * (1 - 0.1 * 0.05) - 0.01)


@pytest.mark.parametrize("architecture", [*one_in_ci("pfnet", of=BASELINES), "dinocod"])
def test_onnx_gives_what_predict_gives(architecture, build, hidden, salient, blobs, tmp_path):
    import onnxruntime

    model = build(architecture, **({"epochs": 12} if architecture == "dinocod" else {}))
    fit(model, split_for_training([hidden], salient if architecture == "dinocod" else None, blobs))
    assert export_onnx(model, tmp_path / "model.onnx") <= TOLERANCE
    image = photo(0, model.input_side, model.input_side)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    exported = F.interpolate(
        torch.from_numpy(session.run(None, {"image": image[None]})[0]), image.shape[:2], mode="bilinear"
    )
    assert np.abs(exported[0, 0].numpy() - next(predictions(model, [image])).map / 255).mean() < 0.01


@pytest.mark.slow
@needs_real_data
@pytest.mark.parametrize(("architecture", "rate"), [*zip(BASELINES, (1e-3, 0.01, 1e-3, 0.05), strict=True)])
def test_each_baseline_fits_eight_real_images(architecture, rate):
    blobs = MemoryBlobs()
    samples = read_folder(REAL_DATA / "cod/train", blobs).dataset.samples
    # At this size a limb is thinner than a cell of the coarsest decoders, so the objects must not be tiny.
    eight = [sample for sample in samples[::5] if load_mask(sample, blobs).mean() > 0.12][:8]
    small = {
        "backbone": "timm/resnet50.tv_in1k",
        "input_side": 96 if architecture == "zoomnet" else 128,
        "batch_size": 8,
    }
    settings = replace(
        model_class(architecture).Settings(), **small, epochs=5 if architecture == "c2fnet" else 10, learning_rate=rate
    )
    model = new_model(architecture, settings, choose_device())
    examples = model.examples
    model.examples = lambda data: [*examples(data)] * 12
    record = fit(model, TrainingData(blobs, eight, eight))
    print(f"{architecture}: S = {record.epochs[record.best_epoch - 1]['validation_s_measure']:.3f}")
    assert record.epochs[record.best_epoch - 1]["validation_s_measure"] >= 0.85


@pytest.mark.parametrize("architecture", one_in_ci("pfnet", of=BASELINES))
def test_a_compiled_objective_is_one_graph_for_each_size(architecture, build, hidden, blobs, monkeypatch):
    graphs = []
    data = split_for_training([hidden], None, blobs)
    plain = fit(build(architecture), data)
    monkeypatch.setenv("CAMOFLOW_COMPILE", "1")
    monkeypatch.setattr("camoflow.components.training.loop.MIN_STEPS_TO_COMPILE", 1)
    counting = partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph.forward, fullgraph=True)
    monkeypatch.setattr(torch, "compile", counting)
    assert fit(build(architecture), data).epochs == [pytest.approx(plain.epochs[0], abs=1e-3)]
    assert 1 <= len(graphs) <= (3 if architecture == "c2fnet" else 1)
