"""What `evaluate`, `score` and `predict` give for a detector with several kinds, and at a user's threshold."""

import csv
import json

import pytest

import camoflow
from camoflow.components.errors import CamoflowError
from camoflow.components.reports.results import Cell, detection_table
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace
from tests import fixed_models
from tests.fixed_models import write_kinds, write_photos


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    """One workspace for all, as making MLflow's database is the slow part."""
    return tmp_path_factory.mktemp("kinds")


@pytest.fixture(autouse=True)
def models(shared_home, monkeypatch):
    monkeypatch.setenv("CAMOFLOW_HOME", str(shared_home / "home"))
    fixed_models.register(monkeypatch)


@pytest.fixture(scope="module")
def site(shared_home):
    return write_kinds(shared_home / "site", [0, 1])


@pytest.fixture
def said(command):
    def run(*arguments):
        return [" ".join(line.split()) for line in command(*arguments).splitlines() if line.strip()]

    return run


def ap50_by_kind(scores):
    return {kind: metrics["ap50"] for kind, metrics in scores.by_class.items()}


def forbid_predicting(monkeypatch):
    monkeypatch.setattr(fixed_models.Kinds, "predict", lambda *_: pytest.fail("it predicted again"))


def test_evaluate_tells_each_kinds_scores_and_names_the_kind_that_it_cannot_score(said, site):
    lines = said("evaluate", "kinds", "--data", site)
    assert lines[0] == (
        "site: Found 2 of 4 objects in 2 photos, with 2 false alarms. By kind: can 2 of 2, cup 0 of 2. "
        "Not scored, as the data has no such label: bag."
    )
    assert {"recall ↑ 0.5000", "can 2 1.0000 1.0000 1.0000 0.5000", "cup 2 1.0000 1.0000 0.0000 0.0000"} <= set(lines)
    cans = lines[lines.index("site, can by threshold:") : lines.index("site, cup by threshold:")]
    assert {"0.500 0.5000 1.0000 +1.00 the model's own", "0.600 1.0000 1.0000 +0.00"} <= set(cans)
    assert "0.500 – 0.0000 -1.00 the model's own" in lines


def test_kinds_and_thresholds_reach_json_mlflow_and_the_report(said, site):
    (printed,) = said("evaluate", "kinds", "--data", site, "--json")
    scores = json.loads(printed)["datasets"]["site"]
    assert (scores["by_class"]["cup"]["misses"], scores["unscored_classes"]) == (2, ["bag"])
    assert [row["threshold"] for row in scores["by_threshold"]["can"] if row["is_models_own"]] == [0.5]

    evaluation = camoflow.evaluate("kinds", site)
    run = Run(Tracker(Workspace.current()).client, evaluation.run_id)
    assert (run.metrics["site/by_class/can/recall"], run.metrics["site/by_class/cup/recall"]) == (1, 0)
    rows = csv.DictReader(run.read_file("thresholds/site.csv").decode().splitlines())
    recalls = {row["threshold"]: row["recall"] for row in rows if row["kind"] == "cup"}
    assert (recalls["0.3"], recalls["0.35"]) == ("1.0", "0.0")

    table = detection_table("", [Cell("net", "", 0, evaluation.datasets)])
    assert [(row[1], *row[-3:]) for row in table.rows] == [
        ("site", "2", "2", "2"),
        ("site: can", "2", "0", "2"),
        ("site: cup", "0", "2", "0"),
    ]
    assert table.note.endswith("Not scored, as site has no such label: bag.")


def test_labels_choose_the_kinds_to_score(said, site):
    assert said("evaluate", "kinds", "--data", site, "--label", "cup")[0] == (
        "site: Found 0 of 2 cups in 2 photos, with no false alarms."
    )
    scores = camoflow.evaluate("kinds", site, label=["cup", "can"]).datasets["site"]
    assert (ap50_by_kind(scores), scores.unscored_classes) == ({"can": 1, "cup": 1}, ())


def test_a_detector_of_one_kind_is_scored_under_the_datasets_name_for_it(site):
    scores = camoflow.evaluate("boxes", site, label="can").datasets["site"]
    assert (scores.metrics["recall"], scores.by_class) == (1, {})
    (own,) = [row for row in scores.by_threshold["object"] if row.is_models_own]
    assert (own.hits, own.false_alarms, own.signed_count_error) == (2, 2, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kinds", "--label", "bag"], "no box of bag to score kinds against; its labels are can, cup"),
        (["kinds", "--label", "cap"], "no kind 'cap'.* bag, can, cup"),
        (["boxes", "--label", "can", "--label", "cup"], "finds one kind"),
        (["kinds", "--threshold", "tin=0.4"], "no kind 'tin'"),
        (["kinds", "--threshold", "40"], "from 0 to 1"),
        (["kinds", "--threshold", "nan"], "from 0 to 1"),
        (["kinds", "--threshold", "high"], "expected one number"),
        (["kinds", "--threshold", "0.4", "--threshold", "can=0.5"], "expected one number"),
        (["left", "--threshold", "0.4"], "is for detectors"),
    ],
)
def test_a_mistaken_label_or_threshold_is_named(said, site, arguments, message):
    with pytest.raises(CamoflowError, match=message):
        said("evaluate", *arguments, "--data", site)


def test_another_threshold_changes_the_counts_without_predicting_again(said, site, tmp_path, monkeypatch):
    assert camoflow.evaluate("kinds", site).datasets["site"].metrics["recall"] == 0.5
    forbid_predicting(monkeypatch)
    lines = said("evaluate", "kinds", "--data", site, "--threshold", "can=0.6", "--threshold", "cup=0.3")
    assert lines[0].startswith("site: Found 4 of 4 objects in 2 photos, with no false alarms.")
    assert "0.300 1.0000 1.0000 +0.00 yours" in lines
    assert camoflow.predict("kinds", site, tmp_path, threshold=0.8).by_class == {"bag": 0, "can": 2, "cup": 0}


def test_stored_and_new_photos_each_get_their_own_boxes(site, tmp_path, monkeypatch):
    camoflow.evaluate("kinds", site)
    monkeypatch.setattr(fixed_models.Kinds, "found", ((fixed_models.HIT, "cup", 0.9),))
    photos = write_photos(tmp_path / "in", [0, 1, 2, 10])
    (photos / "10.png").rename(photos / "0b.png")
    camoflow.predict("kinds", photos, tmp_path / "out", threshold=0.8)
    rows = csv.DictReader((tmp_path / "out/detections.csv").read_text().splitlines())
    assert [(row["file"], row["label"]) for row in rows] == [
        ("0.png", "can"),
        ("0b.png", "cup"),
        ("1.png", "can"),
        ("2.png", "cup"),
    ]


def test_predict_counts_by_kind_and_score_agrees_with_evaluate(said, site, tmp_path):
    lines = said("predict", "kinds", site, "--out", tmp_path, "--format", "yolo")
    assert lines[1:5] == ["kind objects", "bag 2", "can 4", "cup 0"]
    assert str(tmp_path / "for-labelling") in lines[-1]
    evaluated = camoflow.evaluate("kinds", site).datasets["site"]
    scored = camoflow.score(tmp_path, site, label=["can", "cup"])
    assert (scored.metrics, scored.by_class) == (evaluated.metrics, evaluated.by_class)
    assert list(camoflow.score(tmp_path, site, label="cup").by_class) == ["cup"]


@pytest.mark.parametrize(
    ("model", "format", "message"), [("left", "coco", "is for detectors"), ("kinds", "voc", "yolo")]
)
def test_a_format_that_cannot_be_written_is_refused_first(site, tmp_path, model, format, message):
    with pytest.raises(CamoflowError, match=message):
        camoflow.predict(model, site, tmp_path / "out", format=format)
    assert not (tmp_path / "out").exists()
