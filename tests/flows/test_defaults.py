"""Which version a model's name means, as it is trained again, rolled back and held."""

import pytest

import camoflow
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.components.errors import CamoflowError
from camoflow.components.scoring.promotion import is_worse
from camoflow.flows.cli.summaries.models import show_trained
from camoflow.flows.judging.promotion import consider
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from tests.helpers import write

GOOD, BAD = {"epochs": 8, "learning_rate": 1e-2, "batch_size": 4}, {"epochs": 1, "learning_rate": 1e-7}


@pytest.fixture(scope="module")
def obvious(tmp_path_factory):
    """Objects that even a random backbone learns."""
    folder = tmp_path_factory.mktemp("obvious")
    draw_camouflage_demo(folder, train=48, test=8)
    (folder / "salient/test").rename(folder / "salient/validation")
    return folder / "salient"


@pytest.fixture
def train(workspace, obvious, tiny):
    return lambda **changes: camoflow.train("dinocod", obvious, "m", **tiny.settings("dinocod") | changes)


def meant(workspace, name="m"):
    return Registry(Tracker(workspace)).find(name).version


def test_retraining_keeps_the_better_version_and_rollback_reaches_the_one_before(workspace, train, capsys):
    assert train(**BAD).comparison is None
    better = train(**GOOD)
    assert better.comparison.after["s_measure"] > better.comparison.before["s_measure"]
    assert meant(workspace) == 2

    worse = train(**BAD, seed=1)
    assert (worse.version, worse.comparison.default, meant(workspace)) == (3, "m@2", 2)
    show_trained(worse)
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("before (m@2)", "after (m@3)", "'m' still means m@2", "scores worse"))

    assert (camoflow.rollback("m").champion, meant(workspace)) == (1, 1)
    assert (train(**GOOD).version, meant(workspace)) == (4, 4)
    assert camoflow.promote("m@3").champion == 3
    assert "camoflow promote m@5" in train(**GOOD, seed=1).comparison.reason
    assert [camoflow.rollback("m").champion for _ in range(2)] == [4, 1]


def test_a_held_champion_outlasts_better_nights_until_it_is_released(workspace, train):
    consider(workspace, train(**BAD).reference)
    camoflow.promote(train(**BAD, seed=1).reference)
    assert camoflow.rollback("m", hold=True).champion == 1
    better = train(**GOOD).reference
    while_held = consider(workspace, better)
    assert (while_held.action, meant(workspace)) == ("kept", 1)
    assert "camoflow release m" in while_held.reason
    camoflow.release("m")
    assert (consider(workspace, better).action, meant(workspace)) == ("promoted", 3)
    with pytest.raises(CamoflowError, match="not held"):
        camoflow.release("m")


def test_a_night_is_not_promoted_when_its_salient_check_cannot_be_made(workspace, train, drawn, tmp_path):
    files = [f"{folder}/00{n}.{suffix}" for n in range(3) for folder, suffix in (("images", "jpg"), ("masks", "png"))]
    few = write(tmp_path / "few", {file: (drawn / "train" / file).read_bytes() for file in files})
    consider(workspace, train(**BAD, salient=few).reference)
    decision = consider(workspace, train(**GOOD).reference)
    assert decision.figures["s_measure"].low > 0
    assert (decision.action, decision.champion) == ("kept", 1)
    assert "cannot be checked: there are 1 salient validation photos" in decision.reason


def test_a_detector_without_real_labels_becomes_the_default_and_can_be_rolled_back(workspace, drawn, tiny, tmp_path):
    def discover(out, **more):
        request = {"examples": drawn / "litter/examples", "scenes": drawn / "litter/scenes", "label": "bottle"}
        return camoflow.discover(
            name="d", out=tmp_path / out, images=12, **request, **tiny.settings("exemplar"), **more
        )

    discover("first")
    assert "no real labels" in discover("second", seed=1).comparison.reason
    assert (meant(workspace, "d"), camoflow.rollback("d").champion) == (2, 1)
    corrected = discover("third", corrected=drawn / "litter/test").comparison
    assert corrected.photos > 0
    assert corrected.before.keys() == corrected.after.keys() == {"ap50", "errors"}


@pytest.mark.parametrize(
    ("new", "old", "worse"),
    [
        ({"ap50": 0.18, "errors": 9}, {"ap50": 0.44, "errors": 12}, True),
        ({"errors": 3}, {"errors": 2}, True),
        ({"s_measure": 0.852, "salient_flagged": 0.14}, {"s_measure": 0.86, "salient_flagged": 0.58}, False),
        ({"s_measure": 0.87, "salient_flagged": 0.31}, {"s_measure": 0.85, "salient_flagged": 0.0}, True),
        ({"s_measure": 0.8}, {"s_measure": 0.8}, False),
    ],
)
def test_what_counts_as_a_worse_retraining(new, old, worse):
    assert is_worse(new, old) is worse
