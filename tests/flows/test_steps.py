"""The commands as Python functions, on small random networks."""

import csv
import json
import re
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image

import camoflow
from camoflow.components.datasets.reviews import ReviewChange
from camoflow.components.errors import CamoflowError
from camoflow.components.reports.report import Report
from camoflow.components.scoring.evaluation import DatasetScores, Scores
from camoflow.data_contracts.contracts import ContractError
from camoflow.flows.study.report import keep_report
from camoflow.infra.store.reviews import record_changes
from camoflow.infra.tracking.runs import Tracker
from tests.helpers import blob_mask, cli, install_plugin, photo, video, write


@pytest.fixture
def trained(workspace, drawn, tiny):
    return camoflow.train(
        "dinocod", drawn / "train", "moths", drawn / "salient", **tiny.settings("dinocod") | {"epochs": 3}
    )


def test_generation_reuses_its_work_and_exports_whole_files(workspace, drawn, tmp_path):
    first = camoflow.generate_camdiff(drawn / "test", "pasted", "paste", drawn / "salient")
    more = camoflow.generate_camdiff(drawn / "test", "pasted", "paste", drawn / "salient", variants=2)
    assert (first.samples, first.reused, more.samples, more.reused) == (6, 0, 12, 6)
    camoflow.export("pasted", tmp_path / "out")
    image, mask, added = (
        np.asarray(Image.open(tmp_path / "out" / part / "000__v2.png")) for part in ("images", "masks", "added")
    )
    assert (mask == np.asarray(Image.open(drawn / "test/masks/000.png"))).all()
    assert (image != np.asarray(Image.open(drawn / "test/images/000.jpg"))).any(axis=2)[added > 0].mean() > 0.95
    assert camoflow.ingest(tmp_path / "out", "again").samples == 12


def test_a_failed_contract_names_the_samples_and_publishes_nothing(workspace, drawn, tiny):
    models = {"inpainter": tiny.inpainter, "gate": tiny.clip, "steps": 1, "attempts": 1}
    with pytest.raises(ContractError, match="Not so for 000, 001"):
        camoflow.generate_camdiff(drawn / "test", "painted", **models, gate_threshold=1)
    assert not workspace.store.has("painted")
    assert (
        camoflow.generate_camdiff(drawn / "test", "painted", **models, gate_threshold=1, min_acceptance=0).reused == 6
    )


def test_missing_weights_fail_before_anything_is_written(workspace, drawn, tmp_path):
    with pytest.raises(CamoflowError, match="'inpainter'"):
        camoflow.generate_camdiff(drawn / "test", "painted", inpainter=str(tmp_path / "gone"))
    with pytest.raises(CamoflowError, match="'backbone'"):
        camoflow.train("dinocod", drawn / "train", "moths", backbone=str(tmp_path / "gone"))
    assert not list(workspace.store.storage.listing("blobs"))


def test_training_is_logged_registered_and_reused(workspace, trained, drawn, tiny):
    client = Tracker(workspace).client
    run = client.get_run(trained.run_id)
    assert (run.info.status, run.data.params["seed"], run.data.params["epochs"]) == ("FINISHED", "0", "3")
    assert {used.dataset.digest for used in run.inputs.dataset_inputs} == {
        entry.version for entry in camoflow.datasets()
    }
    assert [point.step for point in client.get_metric_history(trained.run_id, "validation_s_measure")] == [1, 2, 3]
    assert run.data.tags["version.torch"] == version("torch")
    assert client.list_artifacts(trained.run_id, "pictures")
    again = camoflow.train(
        "dinocod", drawn / "train", "moths", drawn / "salient", **tiny.settings("dinocod") | {"epochs": 3}
    )
    assert (again.reused, again.reference) == (True, "moths@1")


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_run_that_does_not_end_well_is_never_finished(workspace, drawn, tiny, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("camoflow.components.cod.dinocod.model.DinoCod.validate", fail)
    with pytest.raises(error):
        camoflow.train("dinocod", drawn / "train", "moths", **tiny.settings("dinocod"))
    client = Tracker(workspace).client
    assert [run.info.status for run in client.search_runs([e.experiment_id for e in client.search_experiments()])] == [
        status
    ]
    assert not client.search_model_versions()


def test_evaluate_predict_score_and_pyfunc_agree(workspace, trained, drawn, tmp_path):
    evaluation = camoflow.evaluate("moths", drawn / "test", drawn / "salient")
    assert 0 <= evaluation.datasets["salient"].metrics["salient_flagged"] <= 1
    assert evaluation.datasets["salient"].images == 6
    logged = Tracker(workspace).client.get_run(evaluation.run_id).data
    assert "benchmark metrics" in logged.params["maps_stretched"]
    variants = {name.removeprefix("test/") for name in logged.metrics if re.fullmatch("test/(.*_)?[ef]", name)}
    assert variants == {"weighted_f", *(f"{kind}_{name}" for kind in ("adaptive", "mean", "max") for name in "ef")}
    camoflow.predict("moths", drawn / "test", tmp_path / "out")
    scored = camoflow.score(tmp_path / "out", drawn / "test")
    assert scored.findings == ()
    assert scored.metrics == pytest.approx({name: evaluation.datasets["test"].metrics[name] for name in scored.metrics})
    serve = (
        "import mlflow, numpy, sys, PIL.Image; mlflow.set_tracking_uri(sys.argv[1]);"
        "image = numpy.asarray(PIL.Image.open(sys.argv[2]));"
        "numpy.save('served', mlflow.pyfunc.load_model('models:/moths/1').predict(image[None]))"
    )
    subprocess.run(
        [sys.executable, "-c", serve, Tracker(workspace).uri, drawn / "test/images/000.jpg"], cwd=tmp_path, check=True
    )
    assert (
        np.round(np.load(tmp_path / "served.npy")[0] * 255) == np.asarray(Image.open(tmp_path / "out/masks/000.png"))
    ).all()


def test_headline_scores_leave_out_what_training_saw(trained, drawn, tmp_path):
    seen = np.asarray(Image.open(drawn / "train/images/003.jpg").resize((160, 128)))
    write(
        tmp_path / "mixed",
        {"images/seen.jpg": seen, "images/new.jpg": photo(0, 160, 128)}
        | {f"masks/{n}.png": blob_mask(160, 128) for n in ("seen", "new")},
    )
    scores = camoflow.evaluate("moths", tmp_path / "mixed").datasets["mixed"]
    assert (scores.images, scores.all_images.images, list(scores.leaked)) == (1, 2, ["seen"])
    assert scores.metrics["mae"] == scores.per_image["new"]["mae"] != scores.all_images.metrics["mae"]


def test_predict_mirrors_paths_accounts_for_all_and_refuses_clashes(trained, tmp_path):
    write(
        tmp_path / "in", {"a/x.jpg": photo(0), "b/x.jpg": photo(1, 50, 70), "=cmd.png": photo(2), "broken.jpg": b"no"}
    )
    result = camoflow.predict("moths", tmp_path / "in", tmp_path / "out")
    assert (result.images, [finding.file for finding in result.findings]) == (3, ["broken.jpg"])
    assert Image.open(tmp_path / "out/masks/b/x.png").size == (50, 70)
    assert {row["file"] for row in csv.DictReader((tmp_path / "out/detections.csv").read_text().splitlines())} == {
        "a/x.jpg",
        "b/x.jpg",
        "'=cmd.png",
    }
    with pytest.raises(CamoflowError, match="already exists"):
        camoflow.predict("moths", tmp_path / "in", tmp_path / "out")
    with pytest.raises(CamoflowError, match="would all be written as 'a/x'"):
        camoflow.predict("moths", write(tmp_path / "in", {"a/x.png": photo(3)}), tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_scenes_give_the_same_pseudo_data_whatever_labels_lie_beside_them(workspace, drawn, tiny, tmp_path):
    scenes = write(
        tmp_path / "scenes", {f"images/{file.name}": file.read_bytes() for file in (drawn / "litter/scenes").iterdir()}
    )
    settings = {"images": 12, "backbone": tiny.dino}
    plain = camoflow.generate_pseudo(drawn / "litter/examples", scenes, "plain", **settings)
    write(scenes, {"labels/000.txt": "0 .5 .5 .9 .9", "annotations.json": "{broken"})
    assert camoflow.generate_pseudo(drawn / "litter/examples", scenes, "labelled", **settings).version == plain.version


def test_discover_with_real_weights_finds_bottles_and_leaves_balls(workspace, tmp_path):
    from camoflow.components.datasets.demo_images import draw_litter_demo

    draw_litter_demo(tmp_path, scenes=10, test=8)
    settings = {"images": 128, "real_windows": 64, "refiner_views": 256, "self_training_rounds": 1, "batch_size": 8}
    settings["checker"] = "facebook/dinov2-small"
    found = camoflow.discover(tmp_path / "examples", tmp_path / "scenes", "bottles", tmp_path / "out", **settings)
    assert (tmp_path / "out/examples.jpg").exists()
    boxes = json.loads((tmp_path / "out/detections.json").read_text())["annotations"]
    assert sum(box["kept"] for box in boxes) == found.objects < len(boxes)
    assert all(box["kept"] == (box["score"] >= found.threshold) for box in boxes)
    metrics = camoflow.evaluate("bottles", tmp_path / "test", label="bottle").datasets["test"].metrics
    assert metrics["ap50"] > 0.8
    assert metrics["count_error"] < 0.6
    camoflow.predict("bottles", tmp_path / "test", tmp_path / "predicted")
    assert camoflow.score(tmp_path / "predicted", tmp_path / "test", "bottle").metrics == pytest.approx(metrics)

    from camoflow.components.datasets.demo_images import draw_ground

    ground = draw_ground(np.random.default_rng(0), np.array([(24, 44, 22), (74, 112, 48), (156, 176, 96)]), 5)
    camoflow.predict("bottles", write(tmp_path / "bare", {"ground.png": ground}), tmp_path / "nothing")
    assert (tmp_path / "nothing/detections.csv").read_text().splitlines()[1].startswith("ground.png,0,")


def test_a_detector_trains_on_corrected_boxes_too_or_on_real_boxes_alone(workspace, drawn, tiny, tmp_path):
    litter, settings = drawn / "litter", tiny.settings("exemplar")
    request = {"examples": litter / "examples", "scenes": litter / "scenes", "corrected": litter / "test", "images": 12}
    with pytest.raises(CamoflowError, match="several labels: ball, bottle"):
        camoflow.discover(name="found", out=tmp_path / "out", **request, **settings)
    camoflow.discover(
        name="found", out=tmp_path / "out", label="bottle", look_alikes=litter / "examples", **request, **settings
    )
    camoflow.train("exemplar", litter / "test", "supervised", label="bottle", **settings)
    for model in ("found", "supervised"):
        assert len(camoflow.evaluate(model, litter / "test").datasets["test"].leaked) == 4


def test_a_method_that_needs_no_training_is_a_model(workspace, drawn, tiny):
    scores = camoflow.evaluate("tokencut", drawn / "litter/test", label="bottle", backbone=tiny.vit, max_boxes=2)
    assert all(1 <= row["hits"] + row["false_alarms"] <= 2 for row in scores.datasets["test"].per_image.values())
    assert Tracker(workspace).client.get_run(scores.run_id).data.params["similarity"] == "0.2"
    with pytest.raises(CamoflowError, match="has to be trained first"):
        camoflow.evaluate("odr", drawn / "litter/test")


def test_the_guide_to_adding_a_model_works_from_outside_the_package(workspace, drawn, tmp_path, monkeypatch):
    name, _ = install_plugin(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    camoflow.train(name, drawn / "train", "mine", epochs=2, input_side=64)
    assert camoflow.evaluate("mine", drawn / "test").datasets["test"].images == 6
    assert camoflow.export_model("mine", tmp_path / "mine.onnx").out.exists()
    known = camoflow.models().architectures
    assert known[name] == {"task": "masks", "parameters": 2945}
    assert [known[method]["finds"].split()[0] for method in ("exemplar", "lost", "tokencut")] == ["many", "one", "one"]


def test_processes_make_the_same_versions_as_one_process(drawn, tiny, tmp_path, monkeypatch):
    def versions(home):
        monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / home))
        request = drawn / "litter/examples", drawn / "litter/scenes", "c"
        return [
            camoflow.ingest(drawn / "train", "a").version,
            camoflow.generate_camdiff("a", "b", "paste", drawn / "salient").version,
            camoflow.generate_pseudo(*request, images=40, backbone=tiny.dino).version,
        ]

    here = versions("here")
    monkeypatch.setenv("CAMOFLOW_CORES", "2")
    monkeypatch.setattr("camoflow.flows.execution.workers.MIN_JOBS_FOR_PROCESSES", 1)
    for only_elsewhere in (
        "datasets.ingest.reading._read_photo",
        "camdiff.paste.make_patch",
        "pseudo.generation.synthesise",
    ):
        monkeypatch.setattr(f"camoflow.components.{only_elsewhere}", None)
    assert versions("elsewhere") == here


def test_a_video_is_a_survey_and_its_frames_are_scenes(workspace, drawn, tiny, tmp_path):
    frames = [np.asarray(Image.open(file)) for file in sorted((drawn / "litter/scenes").iterdir())]
    clip = write(tmp_path, {"río 1.mp4": video(frames, rate=2)}) / "río 1.mp4"
    settings = {"images": 12, **tiny.settings("exemplar")}
    found = camoflow.discover(drawn / "litter/examples", clip, "bottles", tmp_path / "found", every=1.5, **settings)
    assert camoflow.datasets(found.pseudo_data)[-1].counts["scenes"] == found.images == 3
    rows = csv.DictReader((tmp_path / "found/detections.csv").read_text("utf-8").splitlines())
    assert {(row["file"], float(row["seconds"])) for row in rows} == {("río 1.mp4", t) for t in (0, 1.5, 3)}
    assert cli("predict", "bottles", clip, "--every", 2, "--out", tmp_path / "again", "--json")["images"] == 2
    with pytest.raises(CamoflowError, match="'every' is 0"):
        camoflow.predict("bottles", clip, tmp_path / "never", every=0)


def test_a_rejected_look_alike_is_not_pasted(workspace, drawn, tiny):
    look_alikes = workspace.store.load(workspace.store.find(camoflow.ingest(drawn / "test", "moths").reference))
    rejected, *rest = look_alikes.samples
    record_changes(workspace.store, "moths", [ReviewChange(rejected, ("reject",))])
    request = drawn / "litter/examples", drawn / "litter/scenes", "pseudo"
    camoflow.generate_pseudo(*request, look_alikes="moths", images=12, background_rule="none")
    used = workspace.store.load(workspace.store.find("pseudo")).look_alikes
    assert {sample.image for sample in used} == {sample.image for sample in rest}


def test_a_report_is_made_again_when_only_a_per_image_score_changes(workspace):
    def report(score):
        scores = DatasetScores(1, {}, Scores(1, {}), {}, {"a": {"mae": score}})
        folder = keep_report(workspace, "a", "masks", scores, lambda: Report(title="a", answer=[str(score)]))
        return (folder / "report.md").read_text().split()[-1]

    assert [report(0.1), report(0.2)] == ["0.1", "0.2"]
