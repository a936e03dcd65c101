"""Choosing between versions of a detector that has several kinds."""

import numpy as np
import pytest
import torch

import camoflow
from camoflow.components.architectures import ARCHITECTURES
from camoflow.components.discovery.detector import Detector, DetectorSettings
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Prediction
from camoflow.flows.judging.promotion import consider
from tests.fixed_models import HIT, MISSED, write_kinds


class Sorter(Detector):
    """It boxes both objects of `write_kinds`, but swaps their kinds unless it has trained for two epochs."""

    Settings = DetectorSettings
    tells_kinds_apart = True

    def __init__(self, settings):
        super().__init__(settings)
        self.weight = torch.nn.Parameter(torch.ones(()))

    def examples(self, data):
        return [lambda rng: {"nothing": np.zeros(1)}]

    def loss(self, batch, progress):
        return self.weight**2

    def calibrate(self, data):
        self.threshold.fill_(0.5)
        return {"threshold": 0.5}

    def predict(self, images):
        first, second = ("can", "cup") if self.settings.epochs > 1 else ("cup", "can")
        return [Prediction(boxes=(Box(HIT, first, 0.9), Box(MISSED, second, 0.9))) for _ in images]


@pytest.fixture
def train(workspace, tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "sorter", f"{__name__}:Sorter")
    write_kinds(tmp_path / "site/train", [0, 1])
    write_kinds(tmp_path / "site/valid", range(2, 8))
    return lambda label=("can", "cup"), **more: camoflow.train("sorter", tmp_path / "site", "m", label=label, **more)


def test_a_version_that_swaps_kinds_is_worse_and_one_of_other_kinds_is_not_ranked(train, tmp_path):
    train(epochs=2)
    comparison = train(epochs=1).comparison
    assert comparison.default == "m@1"
    assert (comparison.before["ap50 of cup"], comparison.after["ap50 of cup"], comparison.after["errors"]) == (1, 0, 24)

    scores = camoflow.evaluate("m", write_kinds(tmp_path / "new", [9])).datasets["new"]
    assert [row.threshold for row in scores.by_threshold["cup"] if row.is_models_own] == [0.5]

    comparison = train(label="can", epochs=1).comparison
    assert (comparison.default, comparison.reason) == ("m@3", "m@1 finds can and cup, and the new version can")


def test_a_night_promotes_the_version_that_names_kinds_rightly_but_none_of_other_kinds(workspace, train):
    def night(**settings):
        return consider(workspace, train(leave_champion=True, **settings).reference)

    night(epochs=1)
    better = night(epochs=2)
    assert (better.action, better.figures["errors"].mean) == ("promoted", -4)
    narrower = night(label="can", epochs=2)
    assert narrower.action == "kept"
    assert "`camoflow promote m@3` replaces it" in narrower.reason
