import subprocess
import sys

import numpy as np
import pytest

import camoflow
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.components.errors import CamoflowError
from camoflow.components.scoring.promotion import judge
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.judging.promotion import consider
from camoflow.infra.store.storage import keys
from camoflow.infra.tracking.decisions import decisions
from tests.helpers import blob_mask, photo, write


def figures(mean, seed, count=40):
    return {str(n): x for n, x in enumerate(np.random.default_rng(seed).normal(mean, 0.02, count))}


@pytest.mark.parametrize(
    ("scores", "salient", "promoted"),
    [
        ((figures(0.83, 0), figures(0.8, 1)), (figures(0.1, 2), figures(0.1, 2)), True),
        ((figures(0.802, 0), figures(0.8, 1)), None, False),
        ((figures(0.83, 0), figures(0.8, 1)), (figures(0.15, 2), figures(0.1, 3)), False),
        ((figures(0.99, 0, 4), figures(0.5, 1, 4)), None, False),
        ((figures(0.83, 0), figures(0.8, 1)), None, True),
        ((figures(0.83, 0), figures(0.8, 1)), ({"a": 0.31}, {"a": 0.0}), False),
        ((figures(0.83, 0), figures(0.8, 1)), ({}, {}), False),
    ],
    ids=[
        "better",
        "noise",
        "worse on salient photos",
        "too few photos",
        "not given salient photos",
        "one salient photo",
        "no usable salient photo",
    ],
)
def test_promotion_needs_a_clear_gain_and_no_harm(scores, salient, promoted):
    assert judge("s_measure", True, scores, salient).promote is promoted
    assert not judge("errors", False, scores, salient).promote


def test_only_a_better_model_is_promoted_and_a_rollback_sticks(workspace, tiny, tmp_path):
    draw_camouflage_demo(tmp_path, train=90, test=0)
    data = tmp_path / "salient/train"  # obvious objects, which even a random backbone learns

    def candidate(epochs, rate):
        settings = tiny.settings("dinocod") | {"epochs": epochs, "learning_rate": rate}
        return consider(workspace, camoflow.train("dinocod", [data, tmp_path / "train"], "m", **settings).reference)

    first, better, worse = candidate(1, 1e-7), candidate(8, 1e-2), candidate(1, 2e-7)
    assert [(d.action, d.champion) for d in (first, better, worse)] == [("promoted", 1), ("promoted", 2), ("kept", 2)]
    assert better.figures["s_measure"].low > 0
    assert open_model(workspace, "m").reference == "m@2"
    assert camoflow.rollback("m").champion == 1
    again = consider(workspace, "m@2")
    assert (again.action, again.champion) == ("kept", 1)
    assert (open_model(workspace, "m").reference, len(decisions(workspace.store, "m"))) == ("m@1", 4)
    with pytest.raises(CamoflowError, match="no earlier champion"):
        camoflow.rollback("m")


def version(folder, number):
    files = {f"images/{n}.png": photo(10 * number + n) for n in range(4)} | {
        f"masks/{n}.png": blob_mask() for n in range(4)
    }
    return camoflow.ingest(write(folder, files), "set").reference


def test_gc_shows_first_and_keeps_the_data_of_champion_rollback_target_and_newest(workspace, tiny, tmp_path):
    versions = []
    for number in range(5):
        versions.append(version(tmp_path / "photos", number))
        model = camoflow.train("dinocod", versions[-1], "m", **tiny.settings("dinocod")).reference
        if number < 3:
            camoflow.promote(model)
    before = keys(workspace.store.storage, "blobs")
    plan = camoflow.gc(keep=1)
    assert (set(plan.versions), plan.deleted) == ({versions[0], versions[3]}, False)
    assert keys(workspace.store.storage, "blobs") == before
    assert camoflow.gc(1, lambda shown: shown == plan).deleted
    assert len(keys(workspace.store.storage, "blobs")) == len(before) - 2 * (4 + 1)
    assert not list(workspace.cache("features").iterdir())
    for number in (1, 2, 4):
        assert camoflow.export(versions[number], tmp_path / f"out{number}").samples == 4
    assert version(tmp_path / "photos", 0) == versions[0]
    camoflow.export("set", tmp_path / "restored")


def test_gc_deletes_nothing_beside_running_work_but_is_not_blocked_by_dead_work(workspace, tmp_path):
    old, _ = (version(tmp_path / "photos", number) for number in range(2))
    script = "from camoflow.infra.workspace import Workspace\nwith Workspace.current().in_use(): input('working\\n')"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as work:
        work.stdout.readline()
        with pytest.raises(CamoflowError, match="nothing was deleted"):
            camoflow.gc(1, lambda _: True)
        assert workspace.store.find(old)
        work.kill()
    assert camoflow.gc(1, lambda _: True).versions == [old]


def test_doctor_says_how_to_fix_what_is_missing(workspace, monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr("camoflow.infra.services.mongodb.find_mongod", lambda: None)
    checks = camoflow.doctor()
    assert checks["storage"].ok
    assert "FIFTYONE_DATABASE_URI" in checks["mongodb"].detail
    assert not checks["facebook/dinov2-base"].ok
    assert "'backbone'" in checks["facebook/dinov2-base"].detail


def test_browsing_without_a_working_database_names_the_log_and_the_way_out(workspace, drawn, monkeypatch):
    monkeypatch.setattr("camoflow.infra.services.mongodb.find_mongod", lambda: sys.executable)
    with pytest.raises(CamoflowError, match=r"mongodb\.log.*FIFTYONE_DATABASE_URI"):
        camoflow.browse(drawn / "test", serve=False)
