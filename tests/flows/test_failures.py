"""Real processes that die, run out of disk or lose S3."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

import camoflow
from benchmarks.crashes import STAGES, Crashes
from camoflow.flows.execution.workers import MIN_JOBS_FOR_PROCESSES
from camoflow.infra.processes import find_process
from camoflow.infra.store.storage import keys
from camoflow.infra.workspace import Workspace
from tests.helpers import COMMAND, cli, free_port, new_bucket, one_in_ci, photo, wait_for, write


@pytest.fixture(scope="module")
def crashes(tmp_path_factory, tiny):
    with Crashes(tmp_path_factory.mktemp("crashes"), tiny.dino) as prepared:
        yield prepared


@pytest.mark.parametrize("stage", one_in_ci("training", of=STAGES))
def test_kill_9_loses_nothing_and_the_rerun_ends_as_an_undisturbed_run(crashes, stage):
    assert crashes.kill_and_rerun(stage, seed=0) == []


def test_a_full_disk_is_a_clear_error_that_publishes_nothing(workspace, drawn):
    first = camoflow.ingest(drawn / "test", "set")
    done = cli(
        "ingest",
        drawn / "train",
        "--name",
        "set",
        ok=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert "File too large" in done.stderr
    assert [entry.version for entry in camoflow.datasets("set")] == [first.version]
    assert not list(workspace.root.rglob("*.partial"))
    assert camoflow.ingest(drawn / "train", "set").samples == 24


def test_s3_going_away_mid_run_is_a_clear_error_and_the_rerun_recovers(workspace, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    folder = write(tmp_path / "photos", {f"{n}.png": photo(n) for n in range(400)})
    wanted = camoflow.ingest(folder, "on-disk").version
    # The server takes its port away on one line of input and back on the next, keeping what it holds.
    script = (
        "from moto.server import ThreadedMotoServer as Server\n"
        f"while True: server = Server('127.0.0.1', {port}, False); server.start(); print(flush=True); input(); "
        "server.stop(); server._server.server_close(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as server:
        try:
            server.stdout.readline()
            monkeypatch.setenv("CAMOFLOW_STORE", new_bucket())
            store = Workspace.current().store
            with subprocess.Popen(
                [*COMMAND, "ingest", folder, "--name", "set"], stderr=subprocess.PIPE, text=True
            ) as ingesting:
                wait_for(lambda: keys(store.storage, "blobs"))
                server.stdin.write(b"\n")
                message = ingesting.communicate(timeout=300)[1]
            assert ingesting.returncode == 1
            assert message.splitlines()[-1].startswith("Error: s3://")
            server.stdin.write(b"\n")
            server.stdout.readline()
            assert not store.has("set")
            assert camoflow.ingest(folder, "set").version == wanted
            assert len(keys(store.storage, "blobs")) == 401
        finally:
            server.kill()


def test_two_dask_workers_that_share_only_s3_survive_a_kill_and_match_one_process(
    workspace, bucket, drawn, tiny, tmp_path, monkeypatch
):
    from distributed import Client, LocalCluster

    from tests.helpers import camdiff_recipe

    generate = {"generator": "paste", "objects": str(drawn / "salient"), "variants": 20}
    alone = camoflow.generate_camdiff(drawn / "train", "alone", **generate)
    monkeypatch.setenv("CAMOFLOW_STORE", bucket)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        homes = [tmp_path / f"worker{n}" for n in range(2)]
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--no-nanny",
            "--no-dashboard",
        ]
        command += ["--nthreads", "1", "--host", "127.0.0.1"]
        workers = []
        for home in homes:
            environment = os.environ | {"CAMOFLOW_HOME": str(home)}
            workers.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        try:
            client.wait_for_workers(2, timeout=120)
            cluster_settings = {"workers": 2, "dask_address": cluster.scheduler_address, "browse": False}
            recipe = camdiff_recipe(
                tmp_path / "recipe.yaml", drawn, tiny, generate=generate, training_sets=["original"], **cluster_settings
            )
            running = ThreadPoolExecutor(1).submit(cli, "run", recipe, "--json")
            wait_for(lambda: running.done() or all(len(list(home.glob("cache/blobs/*/*"))) > 60 for home in homes), 300)
            workers[0].kill()
            result = running.result()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert {dataset["name"]: dataset["version"] for dataset in result["datasets"]}[
        "moths-train-generated"
    ] == alone.version
    assert list(homes[1].glob("cache/models/*/model.json"))
    store = Workspace.current().store
    assert any(key.endswith("weights.safetensors") for key in keys(store.storage, "mlflow"))
    for key in keys(store.storage, "journals"):
        store.storage.delete(key)
    shutil.rmtree(workspace.root / "cache")
    here = camoflow.evaluate(result["models"][0], "moths-camo").datasets["moths-camo"].metrics["s_measure"]
    assert float(result["tables"][0]["rows"][0][2]) == pytest.approx(here, abs=2e-3)
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    stored = (store.storage.read(key) for folder in ("datasets", "mlflow") for key in keys(store.storage, folder))
    assert not any(
        secret in data for data in (*stored, *(f.read_bytes() for f in workspace.root.rglob("*") if f.is_file()))
    )


def test_two_gloo_ranks_train_one_model(workspace, drawn, tiny):
    from camoflow.infra.tracking.runs import Tracker

    trained = camoflow.train(
        "dinocod", drawn / "train", "moths", processes=2, **tiny.settings("dinocod") | {"epochs": 4}
    )
    client = Tracker(workspace).client
    (run,) = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    assert (run.info.run_id, run.info.status, run.data.params["processes"]) == (trained.run_id, "FINISHED", "2")
    first, *_, last = (point.value for point in client.get_metric_history(trained.run_id, "loss"))
    assert last < first
    assert camoflow.evaluate("moths", drawn / "test").datasets["test"].images == 6


def test_the_processes_of_a_killed_command_end_too(workspace, tmp_path):
    write(tmp_path / "many", {f"{n}.jpg": photo(n) for n in range(MIN_JOBS_FOR_PROCESSES)})
    arguments = [*COMMAND, "ingest", tmp_path / "many", "--name", "many"]
    with psutil.Popen(arguments, env=os.environ | {"CAMOFLOW_CORES": "2"}) as command:
        wait_for(lambda: any(workspace.store.storage.listing("blobs")))
        children = command.children()
        command.kill()
    assert len(children) >= 2
    wait_for(lambda: not any(find_process(f"{c.pid}:{c.create_time() - psutil.boot_time()}") for c in children), 20)


_DIES_AT = """
import os, pkgutil, signal, sys
from unittest.mock import patch
from camoflow.flows.cli import main

target, fatal_call, death = sys.argv[1], int(sys.argv[2]), signal.Signals[sys.argv[3]]
function, calls = pkgutil.resolve_name(target), []

def dying(*args, **kwargs):
    calls.append(None)
    if len(calls) == fatal_call:
        os.kill(os.getpid(), death)
    return function(*args, **kwargs)

del sys.argv[1:4]
with patch(target, dying):
    main()
"""


def die_at(target, call, death, *arguments):
    """Run a command, which gets a signal as it enters `target` for the `call`th time."""
    done = subprocess.run([sys.executable, "-c", _DIES_AT, target, str(call), death, *map(str, arguments)])
    assert done.returncode != 0


@pytest.mark.parametrize(
    ("target", "call", "death"),
    [
        ("camoflow.components.datasets.export.write_whole", 5, "SIGINT"),
        ("camoflow.components.datasets.export.write_whole", 5, "SIGKILL"),
        ("pathlib.Path.rename", 2, "SIGKILL"),
    ],
)
def test_an_interrupted_export_does_not_block_its_rerun(workspace, drawn, tmp_path, target, call, death):
    camoflow.ingest(drawn / "train", "set")
    out = write(tmp_path / "out", {"notes.txt": "mine"})
    die_at(target, call, death, "export", "set", "--out", out)
    if "write_whole" in target:
        assert [entry.name for entry in out.glob("[!.]*")] == ["notes.txt"]
    camoflow.export("set", out)
    assert sorted(entry.name for entry in out.iterdir()) == ["images", "masks", "notes.txt"]
    assert len(list(out.glob("*/*"))) == 48


def test_a_killed_predict_leaves_no_results_and_does_not_block_its_rerun(workspace, drawn, tiny, tmp_path):
    out = tmp_path / "out"
    arguments = ["predict", "tokencut", drawn / "litter/scenes", "--out", out, "--backbone", tiny.vit]
    die_at("camoflow.components.survey.outputs.write_whole", 4, "SIGKILL", *arguments)
    assert not list(out.glob("[!.]*"))
    assert camoflow.predict("tokencut", drawn / "litter/scenes", out, backbone=tiny.vit).images == 8
    assert sorted(entry.name for entry in out.iterdir()) == ["detections.csv", "detections.json", "overlays"]


@pytest.mark.parametrize("in_place", [False, True], ids=["now", "by an earlier release"])
def test_a_database_whose_creation_was_interrupted_is_made_again(workspace, drawn, tiny, in_place):
    evaluation = ["evaluate", "tokencut", "--data", drawn / "litter/test", "--label", "bottle", "--backbone", tiny.vit]
    if in_place:
        with closing(sqlite3.connect(workspace.folder("mlflow") / "mlflow.db")) as half_made:
            half_made.execute("CREATE TABLE experiments (experiment_id INTEGER)")
    else:
        die_at("alembic.op.add_column", 3, "SIGINT", *evaluation)
    scores = camoflow.evaluate("tokencut", drawn / "litter/test", label="bottle", backbone=tiny.vit)
    assert scores.datasets["test"].images == 4
