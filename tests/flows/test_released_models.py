"""From an author's checkpoint to a study that scores it and fine-tunes it."""

import pytest
import torch
import yaml

import camoflow
from camoflow.components.errors import CamoflowError
from camoflow.flows.inputs.predictor import open_model
from tests.helpers import official_weights, write


def test_a_study_scores_a_released_model_and_fine_tunes_it_without_a_download(
    workspace, drawn, tmp_path, command, monkeypatch
):
    def no_download(*arguments):
        raise AssertionError("it must need no pretrained weights")

    monkeypatch.setattr("camoflow.components.nn.weights._download", no_download)
    file = tmp_path / "C2FNet-39.pth"
    weights = official_weights("c2fnet")
    torch.save(weights, file)
    with pytest.raises(CamoflowError, match="Add --architecture"):
        camoflow.import_model(file, "released")
    assert "--trained-on" in command("import-model", file, "--architecture", "c2fnet", "--name", "released")

    photos = {file.relative_to(drawn / "test").as_posix(): file.read_bytes() for file in drawn.glob("test/*/*")}
    known = write(tmp_path / "known", {name: photos[name] for name in sorted(photos)[::6]})
    assert camoflow.import_model(file, "known", architecture="c2fnet", trained_on=known).knows_training_photos

    recipe = {
        "job": "camdiff",
        "name": "paper",
        "train": str(drawn / "train"),
        "test": {"camo": str(drawn / "test")},
        "generate": {"generator": "paste", "objects": str(drawn / "salient")},
        "registered": ["released"],
        "models": {"c2fnet": {"start_from": "known", "epochs": 1, "input_side": 64, "learning_rate": 1e-9}},
        "training_sets": ["generated"],
        "browse": False,
    }
    result = camoflow.run(write(tmp_path, {"paper.yaml": yaml.safe_dump(recipe)}) / "paper.yaml")
    (table,) = result.tables
    tuned_row, released_row = table.rows
    assert tuned_row[:2] == ["c2fnet from known", "generated"]
    assert 0 < float(tuned_row[2]) < 1
    assert released_row[:2] == ["released", "its own data"]
    assert 0 < float(released_row[2].removesuffix("†")) < 1
    assert "left out: 1 of camo and 1 of camo-generated. † is over all photos" in table.note

    tuned = open_model(workspace, "paper-c2fnet-generated")
    assert tuned.parameters["start_from"] == "known@1"
    torch.testing.assert_close(tuned.model.head.weight.cpu(), weights["classifier.weight"])
    with pytest.raises(CamoflowError, match="so a pfnet cannot start from it"):
        camoflow.train("pfnet", drawn / "train", "other", start_from="known")
