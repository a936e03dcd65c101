import json
import shutil
import subprocess
import sys

import pytest

from camoflow.components.datasets.demo_images import draw_litter_demo
from tests.helpers import ROOT, write
from tests.tiny_models import FAINT_BOXES

ABSENT = [
    "prefect",
    "mlflow",
    "fiftyone",
    "great_expectations",
    "boto3",
    "pydantic",
    "pyarrow",
    "pycocotools",
    "av",
    "loky",
]


def run(module, *arguments, absent=()):
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from benchmarks.{module} import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_gpu_rows_run_on_components_and_diffusers_alone(tiny):
    models = ["--inpainter", tiny.inpainter, "--gate", tiny.clip, "--vit", tiny.vit, "--baselines", "pfnet"]
    models += ["--candidates", 3]
    small = ["--device", "cpu", "--modes", "eager", "--steps", 2, "--batch-sizes", 1, 2, "--scale", 0.005]
    table = run(
        "__main__", "gpu", *models, *small, "--set", json.dumps(tiny.settings("pfnet") | {"epochs": 2}), absent=ABSENT
    )
    for row in ("latents differ", "`fast`, eager; the peer", "An epoch of `pfnet`", "the same box on 4 of 4"):
        assert row in table


@pytest.mark.slow
def test_the_cpu_rows_and_every_command_run(tiny):
    models = ["--backbone", tiny.dino, "--small-backbone", tiny.dino, "--resnet", tiny.resnet, "--vit", tiny.vit]
    table = run("__main__", "cpu", "commands", *models, "--scale", 0.01)
    for row in ("`score`", "`ingest`", "`paste`", "`generate pseudo`", "`predict`", "`run`", "Normalised", "`doctor`"):
        assert row in table


def test_the_baselines_command_runs_on_components_alone(drawn, tiny):
    folders = ["--train", drawn / "train", "--test", drawn / "test", "--salient", drawn / "salient"]
    small = ["--models", "pfnet", "--backbone", tiny.resnet, "--set", "epochs=1", "input_side=64"]
    table = run("baselines", *folders, *small, absent=[*ABSENT, "diffusers"])
    assert "| pfnet on resnet | original | 0." in table
    assert "| pfnet on resnet | generated | 0." in table


@pytest.mark.parametrize("mode", [pytest.param([], marks=pytest.mark.slow), ["--test"]], ids=["valid", "test"])
def test_the_discovery_benchmark_scores_answers_and_resumes(drawn, tiny, tmp_path, monkeypatch, capsys, mode):
    from benchmarks.discovery import __main__ as benchmark
    from benchmarks.discovery.requests import Request

    draw_litter_demo(tmp_path / "drawn", scenes=1, test=24)
    shutil.copytree(tmp_path / "drawn/test", tmp_path / "site/valid")
    shutil.copytree(drawn / "litter/test", tmp_path / "site/test")
    monkeypatch.setattr(benchmark, "SINGLE", [Request("site", ("bottle",))])
    monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / "untouched"))
    settings = tiny.settings("exemplar") | FAINT_BOXES | {"images": 12, "shots": 1}
    arguments = [str(tmp_path), "--work", str(tmp_path / "work"), *mode, "--draws", "1", "--set"]
    arguments += [f"{name}={json.dumps(value)}" for name, value in settings.items()]
    arguments += ["--distil", "--distil-set"]
    arguments += [f"{name}={json.dumps(value)}" for name, value in tiny.settings("student").items()]

    benchmark.main(arguments)
    progress, table = capsys.readouterr().out.split("\n", maxsplit=1)
    assert progress.startswith("site-bottle, draw 0: AP50 0.")
    assert "| site-bottle | 1 | 0." in table
    assert "| site-bottle | 0." in table.partition("AP50 kept")[2]
    benchmark.main(arguments)
    assert capsys.readouterr().out == table
    assert not (tmp_path / "untouched").exists()


def test_the_counting_benchmark_scores_a_second_track_on_an_item_as_false(tmp_path):
    path = [(frame, 100 + 10 * frame) for frame in range(1, 61)]
    files = {
        "a.truth.csv": "frame,item,x,y\n" + "".join(f"{frame},1,{x},300\n{frame},2,{x},900\n" for frame, x in path),
        "a.detections.csv": "frame,x,y\n" + "".join(f"{frame},{x},300\n{frame},{x},390\n" for frame, x in path),
    }
    write(tmp_path / "counting/surfrider/valid", files)
    assert "| camoflow | 2 | 2 | 0.50 | 0.50 | 0.500 |" in run("counting.__main__", tmp_path, "surfrider")
