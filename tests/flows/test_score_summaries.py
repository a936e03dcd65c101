"""What `evaluate`, `score` and `run` say to a person."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from camoflow.components.imaging.images import encode_png
from camoflow.components.reports.results import detection_table, headline_table
from camoflow.components.reports.study_answers import camdiff_answer
from camoflow.flows.cli.summaries.jobs import show_study
from camoflow.flows.cli.summaries.scores import show_evaluation, show_table
from camoflow.flows.study.study import StudyResult
from tests.components.reports.cells import cell, detector
from tests.helpers import cli, write


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


@pytest.fixture
def narrow_terminal(monkeypatch):
    monkeypatch.setattr("camoflow.flows.cli.output._WIDTH_OFF_TERMINAL", 80)


def coco(*lefts):
    boxes = [{"id": n, "image_id": 1, "category_id": 1, "bbox": [left, 0, 9, 9]} for n, left in enumerate(lefts)]
    image = {"id": 1, "file_name": "a.jpg", "width": 99, "height": 99}
    return json.dumps({"images": [image], "annotations": boxes, "categories": [{"id": 1, "name": "bottle"}]}).encode()


def test_score_opens_with_counts_and_names_its_metrics_plainly(tmp_path):
    mask = encode_png(np.eye(8, dtype=np.uint8) * 255)
    write(
        tmp_path,
        {"truth.json": coco(0, 20, 40), "found.json": coco(0, 20, 60, 80), "maps/a.png": mask, "gt/a.png": mask},
    )
    said = lines(cli("score", tmp_path / "found.json", tmp_path / "truth.json", "--label", "bottle").stdout)
    assert said[0] == "Found 2 of 3 bottles in 1 photo, with 2 false alarms."
    assert "precision (CorLoc) ↑ 0.5000" in said
    said = lines(cli("score", tmp_path / "maps", tmp_path / "gt").stdout)
    assert said[0] == "The maps of 1 photo have a structure score (S) of 1.000 and a pixel error (MAE) of 0.000."


def test_evaluate_answers_for_each_dataset_and_reverses_the_arrows_on_salient_photos(capsys):
    datasets = cell("original").datasets
    datasets["camo-generated"].metrics["mae"] = 0.1
    for scores in (datasets["salient"], datasets["salient"].all_images):
        scores.metrics["s_measure"] = 0.5
    show_evaluation(SimpleNamespace(model="moths@1", run_id="1", link="", label=None, datasets=datasets))
    said = lines(capsys.readouterr().out)
    assert said[0].startswith("camo: Found 40 of 40 hidden objects in 40 photos, with a structure score (S) of 0.800.")
    assert "structure score (S) ↑ 0.8000 0.8049 0.7400" in said
    assert "structure score (S) ↓ 0.5000" in said


@pytest.mark.usefixtures("narrow_terminal")
def test_a_study_opens_with_its_answer_and_its_table_fits_a_terminal(capsys):
    cells = [cell("original"), cell("generated", added=0.02)]
    answer, tables = camdiff_answer(cells, ["camo"]), [headline_table(cells, ["camo"])]
    show_study(StudyResult(answer, tables, verdicts=[], datasets=[], models=[], report="", browse_command=""))
    said = lines(capsys.readouterr().out)
    assert said[0].startswith("Generated data helped net")
    assert "added pixels flagged ↓ 0.600 0.020" in said


@pytest.mark.usefixtures("narrow_terminal")
def test_a_long_table_is_cut_into_parts_that_name_their_rows(capsys):
    show_table(detection_table("Shots", [detector(f"row{n}", [2, 1], [n, 0]) for n in range(5)]))
    said = lines(capsys.readouterr().out)
    assert sum(line.startswith("row4 test") for line in said) == 3
    assert "row4 test 3 1 4" in said
