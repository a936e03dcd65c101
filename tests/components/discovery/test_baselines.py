from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch

from camoflow.components.architectures import model_class
from camoflow.components.datasets.demo_images import draw_bottle
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.discovery.baselines.bilateral import BilateralSolver
from camoflow.components.discovery.baselines.seed_methods import split_at_mean
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.odr.slots import remember, wanted_beside, wanted_in_batch
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.compositing import composite
from camoflow.components.model import predictions
from camoflow.components.training.loop import fit
from tests.helpers import blob_mask


@pytest.mark.parametrize("tokens", [3, 12, 196, 500])
def test_the_batched_cut_matches_scipys_dense_solver(tokens):
    torch.manual_seed(tokens)
    graphs = token_graph(torch.randn(3, 4, 24)[:, torch.arange(tokens) % 7 % 4] + 1.2 * torch.randn(3, tokens, 24))
    for weights, ours in zip(graphs.double().numpy(), fiedler_vectors(graphs).double().numpy(), strict=True):
        degrees = np.diag(weights.sum(1))
        value = scipy.linalg.eigh(degrees - weights, degrees, subset_by_index=(1, 1))[0]
        np.testing.assert_allclose((degrees - weights) @ ours, value * (degrees @ ours), atol=1e-4)
        assert ours @ degrees @ ours == pytest.approx(1, abs=1e-4)


def test_negating_the_eigenvector_leaves_the_mask():
    vector = torch.tensor([0.1, 0.2, -0.9, 0.1, -0.5])
    assert split_at_mean(vector)[0].tolist() == split_at_mean(-vector)[0].tolist() == [False, False, True, False, True]


def on_a_plain_ground(*corners):
    rng = np.random.default_rng(3)
    image, boxes = rng.integers(95, 105, (256, 384, 3), np.uint8), []
    for left, top in corners:
        bottle = draw_bottle(rng)
        window = slice(top, top + bottle.shape[0]), slice(left, left + bottle.shape[1])
        image[window] = composite(image[window], bottle)
        boxes.append((left, top, window[1].stop, window[0].stop))
    return image, np.array(boxes)


@pytest.mark.parametrize("method", ["lost", "tokencut"])
def test_real_weights_find_one_object_or_several_and_none_twice(method):
    kind = model_class(method)
    one, two = on_a_plain_ground((130, 60)), on_a_plain_ground((20, 30), (220, 90))
    (single,) = predictions(kind(kind.Settings()), [two[0]])
    assert len(single.boxes) == 1
    for (_, truth), found in zip(
        (one, two), predictions(kind(kind.Settings(max_boxes=3)), [one[0], two[0]]), strict=True
    ):
        corners = corners_of(found.boxes)
        assert (ious(truth, corners).max(axis=1) > 0.4).all()
        assert (np.triu(ious(corners, corners), 1) < 0.9).all()


def test_the_bilateral_solver_snaps_a_mask_to_the_edges():
    truth = blob_mask(224, 224)
    rough = np.roll(truth, (5, 4), (0, 1))
    refined = BilateralSolver(np.where(truth[..., None], (220, 40, 40), (30, 90, 30)).astype(np.uint8)).refine(rough)
    assert (refined != truth).sum() < 0.1 * (rough != truth).sum()


@pytest.mark.parametrize("change", [{"sfd": False}, {"ocl": False}, {"brl": False}, {"slots": 2}, {"mask_rate": 0.6}])
def test_each_odr_ablation_learns_and_changes_the_loss(build, pseudo, blobs, change):
    data = split_for_training([pseudo], None, blobs)
    full, ablated = (fit(build("odr", epochs=3, learning_rate=3e-3, **c), data).epochs for c in ({}, change))
    assert ablated[-1]["loss"] < ablated[0]["loss"] != full[0]["loss"]


def test_the_slot_filter_lets_as_many_pass_in_one_image_as_in_training(build):
    torch.manual_seed(0)
    model = build("odr")
    common = torch.randn(32)
    in_training, alone = [], []
    for _ in range(200):
        slots = torch.randn(8, 4, 32) + 0.2 * common
        in_training.append(wanted_in_batch(slots).float().mean())
        alone.append(wanted_beside(slots, model.typical_slot).float().mean())
        remember(model.typical_slot, slots)
    assert np.mean(alone[100:]) == pytest.approx(np.mean(in_training[100:]), abs=0.03)


def test_odr_cuts_each_image_once_however_many_epochs_it_trains(build, pseudo, blobs, monkeypatch):
    cut_images = []

    def counting(graphs):
        cut_images.append(len(graphs))
        return fiedler_vectors(graphs)

    monkeypatch.setattr("camoflow.components.discovery.odr.foreground.fiedler_vectors", counting)
    data = replace(split_for_training([pseudo], None, blobs), validation=pseudo.samples[-1:])
    fit(build("odr", epochs=3), data)
    assert sum(cut_images) == len(data.train) + 3 + 1  # and one validation image for each epoch, and to calibrate


def test_the_pasted_foreground_needs_boxes(build, pseudo, blobs):
    unlabelled = pseudo.only([replace(sample, boxes=()) for sample in pseudo.samples])
    with pytest.raises(CamoflowError, match="the data has no boxes"):
        fit(build("odr", foreground="pasted"), split_for_training([unlabelled], None, blobs))
