"""One workspace, in order: recipes run with no server, then `up`, the browser, a schedule, reviews, and `down`."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from html import escape
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

import camoflow
from camoflow.infra.processes import find_process
from camoflow.infra.services.lifecycle import find_service
from camoflow.infra.services.mongodb import find_mongod
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.viewer.connection import connected, load_fiftyone
from camoflow.infra.workspace import Workspace
from tests.helpers import (
    ROOT,
    blob_mask,
    camdiff_recipe,
    chromium,
    cli,
    discovery_recipe,
    encoded,
    gps_tags,
    needs,
    photo,
    service_processes,
    wait_for,
    write,
)
from tests.prefect_api import prefect_api

pytestmark = needs(find_mongod(), "MongoDB")


@pytest.fixture(scope="module")
def site(tmp_path_factory, drawn, tiny):
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("CAMOFLOW_HOME", str(folder / ".camoflow"))
        patch.setenv("PREFECT_WORKER_QUERY_SECONDS", "2")
        patch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS", "1")
        workspace = Workspace.current()
        extras = {"inception": tiny.inception, "saved_maps": {"Oracle": {"camo": str(drawn / "test/masks")}}}
        recipe = camdiff_recipe(folder / "camdiff.yaml", drawn, tiny, **extras)
        first = cli("run", recipe, "--json")
        left_running = service_processes(workspace)
        with suppress(OSError):  # then something else has made it busy
            stack.enter_context(socket.create_server(("127.0.0.1", 5151)))
        stack.callback(camoflow.down)
        services = cli("up", "--json")
        api = prefect_api(workspace)
        login = (workspace.root / "prefect/password").read_text().strip()
        for_prefect_commands = os.environ | {"PREFECT_API_URL": str(api.base_url), "PREFECT_API_AUTH_STRING": login}
        yield SimpleNamespace(**locals())


def ask(site, what, **query):
    return site.api.post(f"/{what}/filter", json=query).raise_for_status().json()


def test_a_run_with_no_server_ends_in_a_table_and_keeps_its_history(site):
    training_sets = ("original", "generated", "original+salient", "generated+salient")
    assert [row[:2] for row in site.first["tables"][0]["rows"]] == [
        *(["dinocod on dino", trained_on] for trained_on in training_sets),
        ["Oracle", "its own data"],
    ]
    assert site.first["tables"][0]["rows"][-1][2] == "1.000"
    assert site.left_running == []
    assert [run["state_type"] for run in ask(site, "flow_runs")] == ["COMPLETED"]
    tasks = {task["name"]: task["state_type"] for task in ask(site, "task_runs")}
    assert {"ingest train", "generate camo", "report", "load into FiftyOne"} <= tasks.keys()
    assert set(tasks.values()) == {"COMPLETED"}
    artifacts = "".join(artifact["data"] for artifact in ask(site, "artifacts"))
    assert all(part in artifacts for part in ("Shortcut check", "Table 2", "/#/experiments/", "All contracts passed"))


def test_a_run_s_report_opens_with_its_answer_and_shows_its_errors(site):
    page = Path(site.first["report"]).read_text()
    assert site.first["answer"][0].startswith("Generated data")
    assert f"<p class='answer'>{escape(site.first['answer'][0])}</p>" in page
    assert page.count("<h3>") == 12  # four models on three test sets
    assert "data:image/jpeg" in page


def test_up_takes_another_port_when_one_is_busy_and_stays_within_2_gb(site):
    assert {service["state"] for service in site.services.values()} == {"running"}
    assert not site.services["fiftyone"]["address"].endswith(":5151")
    assert sum(service.memory_mb for service in camoflow.status().values()) < 2000
    models = httpx.get(f"{site.services['mlflow']['address']}/api/2.0/mlflow/registered-models/search").json()
    assert len(models["registered_models"]) == 4


def test_an_unchanged_recipe_repeats_no_work(site):
    client = Tracker(site.workspace).client
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    before = len(client.search_runs(experiments))
    again = cli("run", site.recipe, "--json")
    assert all(dataset["reused"] == dataset["samples"] for dataset in again["datasets"])
    assert (again["tables"], len(client.search_runs(experiments))) == (site.first["tables"], before)


@needs(chromium(), "Chromium")
def test_the_app_shows_original_and_generated_side_by_side(site):
    from playwright.sync_api import expect, sync_playwright

    address = site.services["fiftyone"]["address"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 1500, "height": 900})
        page.route(lambda url: not url.startswith((address, "blob:", "data:")), lambda route: route.abort())
        page.add_locator_handler(page.get_by_role("button", name="Dismiss"), lambda button: button.click())
        page.goto(f"{address}/datasets/moths-camo-generated?view=worst")
        samples = page.locator("[data-cy=fo-grid] [data-cy=looker]")
        expect(samples).to_have_count(6, timeout=90_000)
        for field in ("mask_outline", "added_outline", "by_original_1", "by_generated_1"):
            expect(page.locator(f"[data-cy=checkbox-{field}] input").first).to_be_checked()
        samples.first.click()
        expect(page.locator("[data-cy=modal] [data-cy=flashlight] [data-cy=looker]")).to_have_count(2, timeout=30_000)


def test_a_schedule_fires_by_itself_and_its_night_reaches_mlflow_and_fiftyone(site):
    fo = load_fiftyone()
    cli("schedule", site.recipe, "--cron", "* * * * *")
    nights = {"flows": {"name": {"any_": ["nightly"]}}}
    ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
    night, *_ = wait_for(lambda: ask(site, "flow_runs", **nights, flow_runs=ended), 300)
    site.api.post(f"/deployments/{night['deployment_id']}/pause_deployment").raise_for_status()
    assert night["state_type"] == "COMPLETED", night["state"]
    assert [(m.version, m.aliases) for m in camoflow.models().registered if m.name == "moths"] == [(1, ("champion",))]
    with connected(site.workspace):
        assert fo.load_dataset("moths-train-generated").has_field("by_moths_1_s_measure")


def test_missed_nights_do_not_pile_up_and_a_power_cut_leaves_nothing_running(site):
    def runs(*states):
        return ask(site, "flow_runs", flow_runs={"state": {"type": {"any_": states}}})

    wait_for(lambda: not runs("RUNNING", "PENDING"))
    (deployment,) = ask(site, "deployments")
    missed = set()
    for day in range(1, 5):
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"2026-03-0{day}T02:00:00Z"}}
        missed.add(site.api.post(f"/deployments/{deployment['id']}/create_flow_run", json={"state": due}).json()["id"])
    (survivor,) = wait_for(lambda: [run for run in runs("RUNNING") if run["tags"]])
    assert {run["id"] for run in runs("CANCELLED")} >= missed - {survivor["id"]}

    worker = find_process(find_service(site.workspace, "worker").process)
    for process in (worker, *worker.children(recursive=True)):
        process.kill()
    assert cli("up", "--json")["worker"]["state"] == "running"
    assert not runs("RUNNING")
    assert survivor["id"] in {run["id"] for run in runs("CRASHED")}
    assert [limit["active_slots"] for limit in ask(site, "v2/concurrency_limits")] == [0]
    site.api.delete(f"/deployments/{deployment['id']}")


def test_prefect_yaml_deploys_both_jobs(site):
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    subprocess.run(command, cwd=ROOT, env=site.for_prefect_commands, check=True)
    deployed = ask(site, "deployments")
    for deployment in deployed:
        site.api.delete(f"/deployments/{deployment['id']}")
    assert {d["name"]: d["concurrency_options"]["collision_strategy"] for d in deployed} == {
        "camdiff": "CANCEL_NEW",
        "discovery": "CANCEL_NEW",
    }


def test_rejected_samples_stay_out_and_their_tags_outlive_the_view(site, drawn):
    fo = load_fiftyone()

    def pasted(seed):
        camoflow.generate_camdiff(drawn / "test", "pasted", "paste", drawn / "salient", seed=seed)
        return [sample.name for sample in site.workspace.store.load(site.workspace.store.find("pasted")).samples]

    pasted(0)
    first = camoflow.datasets("pasted")[-1].reference
    camoflow.browse("pasted", serve=False)
    with connected(site.workspace):
        view = fo.load_dataset("pasted")
        assert {"rejected", "leaked"} <= set(view.list_saved_views())
        view.select_group_slices("generated").match(fo.ViewField("name") == "001").tag_samples(["reject", "odd"])
        view.select_group_slices("original").match(fo.ViewField("name") == "002").tag_samples("reject")
    assert pasted(0) == ["000", "003", "004", "005"]
    assert pasted(1) == ["000", "001", "003", "004", "005"]
    camoflow.browse("pasted", serve=False)
    with connected(site.workspace):
        fo.delete_dataset("pasted")
    camoflow.browse(first, serve=False)
    with connected(site.workspace):
        assert fo.load_dataset("pasted").select_group_slices().count_sample_tags() == {"reject": 2, "odd": 1}


def test_fiftyone_gets_one_kind_of_mask_and_each_photos_location(site, tmp_path):
    fo, mask = load_fiftyone(), blob_mask().astype(np.uint8)
    palette = Image.fromarray(mask, "P")
    palette.putpalette([0, 0, 0, 128, 0, 0])
    for n, saved in enumerate((mask, mask * 255, palette, np.dstack([mask * 255] * 3))):
        tags = {"exif": gps_tags(25.5, -n)} if n else {}
        write(tmp_path, {f"images/{n}.jpg": encoded(photo(n), "JPEG", **tags), f"masks/{n}.png": encoded(saved)})
    name = camoflow.browse(tmp_path, serve=False).dataset
    with connected(site.workspace):
        (file,), points = set(fo.load_dataset(name).values("mask.mask_path")), fo.load_dataset(name).values("location")
    assert np.array_equal(Image.open(file), mask * 255)
    assert [point and point.point for point in points] == [None, [-1, 25.5], [-2, 25.5], [-3, 25.5]]


def test_reviewed_detections_train_the_next_night_and_a_failed_night_notifies(site, drawn, tiny, tmp_path):
    fo = load_fiftyone()
    recipe = discovery_recipe(site.folder / "discovery.yaml", drawn, tiny)
    first = cli("night", recipe, "--date", "2027-01-01", "--json")
    assert first["decision"]["action"] == "kept"
    assert "reviewed real boxes" in first["decision"]["reason"]
    with connected(site.workspace):
        view = fo.load_dataset("bottles-scenes")
        for sample, verdict in zip(view.take(2, seed=0), ("right", "wrong"), strict=True):
            sample["by_bottles_1_objects"].detections.append(
                fo.Detection(label="bottle", bounding_box=[0.25, 0.25, 0.25, 0.5], tags=[verdict])
            )
            sample.save()
    second = cli("night", recipe, "--date", "2027-01-02", "--json")
    (reviewed,) = [dataset for dataset in second["datasets"] if dataset["name"] == "bottles-reviewed"]
    assert (reviewed["samples"], reviewed["counts"]["boxes"]) == (2, 1)
    run = Tracker(site.workspace).client.get_run(camoflow.models().registered[1].run_id)
    assert "bottles-reviewed" in run.data.params["data"]
    assert sum(bool(box.tags) for review in all_reviews(site.workspace.store) for box in review.boxes) == 2

    with socket.create_server(("127.0.0.1", 0)) as inbox:
        save = (
            "from prefect.blocks.notifications import CustomWebhookNotificationBlock as B;"
            f"B(name='x', url='http://127.0.0.1:{inbox.getsockname()[1]}', "
            "json_data={'text': '{{subject}}'}, allow_private_urls=True).save('inbox')"
        )
        subprocess.run([sys.executable, "-c", save], env=site.for_prefect_commands, check=True)
        broken = discovery_recipe(
            tmp_path / "broken.yaml", drawn, tiny, scenes=str(tmp_path / "gone"), notify="custom-webhook/inbox"
        )
        failing = ThreadPoolExecutor(1).submit(cli, "night", broken, ok=False)
        inbox.settimeout(120)
        with inbox.accept()[0] as connection:
            received = b""
            while not received.endswith(b"}"):
                received += connection.recv(4096)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
    assert json.loads(received.partition(b"\r\n\r\n")[2]) == {"text": "camoflow: the night of bottles failed"}
    assert "is not a folder" in failing.result().stderr
    assert len(ask(site, "flow_runs", flow_runs={"state": {"type": {"any_": ["FAILED"]}}})) == 1


def test_down_leaves_no_process_and_touches_no_other(site):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        record = site.workspace.root / "services/mlflow.json"
        stale = json.loads(record.read_text()) | {"process": f"{bystander.pid}:0.0"}
        record.write_text(json.dumps(stale))
        assert {service["state"] for service in cli("down", "--json").values()} == {"stopped"}
        assert service_processes(site.workspace) == []
        assert bystander.poll() is None
        bystander.kill()
