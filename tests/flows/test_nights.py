"""One scheduled recipe, in order, through what befalls a team that leaves it running.

Prefect, its worker, a team's MLflow server and a webhook are all real. There is no MongoDB, to spare FiftyOne's start.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from filelock import FileLock

import camoflow
from benchmarks.contention import competing_writer
from camoflow.components.errors import CamoflowError
from camoflow.infra.processes import find_process
from camoflow.infra.services.lifecycle import UNTIL_DOWN, Service, find_service, join, running
from camoflow.infra.services.lifecycle import wait_for as wait_for_service
from camoflow.infra.services.prefect_server import prefect_service, worker_service
from camoflow.infra.workspace import Workspace
from tests.helpers import COMMAND, camdiff_recipe, chromium, cli, needs, service_processes, wait_for
from tests.prefect_api import prefect_api

ONCE_IN_FOUR_YEARS = "0 2 29 2 *"  # so that only the tests start nights
ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


@contextmanager
def webhook():
    """Gives its address, and the list of the messages that it has received."""
    messages = []

    class Inbox(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", messages
        finally:
            server.shutdown()


def teams_mlflow(folder):
    """As in the Compose file, it keeps the artifacts itself."""
    start = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    start += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--artifacts-destination", f"{folder}/artifacts"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    service = Service("mlflow", 5000, lambda port: [*start, "--port", str(port)], environment)
    return running(Workspace(folder, ""), service)


@pytest.fixture(scope="module")
def site(tmp_path_factory, drawn, tiny):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    from camoflow.flows.execution.prefect_session import prefect_server

    project = tmp_path_factory.mktemp("team") / "project"
    project.mkdir()
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        mlflow = stack.enter_context(teams_mlflow(tmp_path_factory.mktemp("mlflow")))
        address, messages = stack.enter_context(webhook())
        patch.setenv("CAMOFLOW_HOME", str(project / ".camoflow"))
        patch.setenv("MLFLOW_TRACKING_URI", mlflow)
        patch.setenv("PREFECT_WORKER_QUERY_SECONDS", "1")
        patch.setattr("camoflow.infra.services.mongodb.find_mongod", lambda: None)
        workspace = Workspace.current()
        stack.callback(camoflow.down)
        camoflow.up()
        with prefect_server(workspace):
            text = {"subject": "{{subject}}", "body": "{{body}}"}
            CustomWebhookNotificationBlock(name="x", url=address, json_data=text, allow_private_urls=True).save("inbox")
        recipe = camdiff_recipe(project / "moths.yaml", drawn, tiny, browse=False, notify="custom-webhook/inbox")
        scheduled = camoflow.schedule(recipe, ONCE_IN_FOUR_YEARS)
        yield SimpleNamespace(**locals())


def ask(workspace, what, **query):
    return prefect_api(workspace).post(f"/{what}/filter", json=query).raise_for_status().json()


def runs_in(workspace, *states):
    """The latest first."""
    return ask(workspace, "flow_runs", flow_runs={"state": {"type": {"any_": states}}}, sort="START_TIME_DESC")


def start_night(workspace):
    """As the schedule does when its time comes."""
    (deployment,) = ask(workspace, "deployments")
    created = prefect_api(workspace).post(f"/deployments/{deployment['id']}/create_flow_run", json={})
    return created.raise_for_status().json()


def state_of(workspace, run):
    return prefect_api(workspace).get(f"/flow_runs/{run['id']}").raise_for_status().json()["state"]


def outcome_of(workspace, run):
    wait_for(lambda: state_of(workspace, run)["type"] in ENDED, 300)
    return state_of(workspace, run)["type"]


@contextmanager
def night_under_way(workspace):
    """It gets as far as the lock that a night started by hand would hold, and goes on when the block ends."""
    with FileLock(workspace.folder("locks") / "moths.lock"):
        run = start_night(workspace)
        wait_for(lambda: ask(workspace, "task_runs", flow_runs={"id": {"any_": [run["id"]]}}))
        yield run


def messages_about(site, run):
    return wait_for(lambda: [message for message in site.messages if f"({run['id']}):" in message["body"]])


def slots_taken(workspace):
    (limit,) = ask(workspace, "v2/concurrency_limits")
    return limit["active_slots"]


def kill(workspace, *services):
    instances = [find_service(workspace, service) for service in services]
    for instance in instances:
        process = find_process(instance.process)
        for member in (process, *process.children(recursive=True)):
            member.kill()
    wait_for(lambda: not any(instance.is_alive for instance in instances))


def states():
    """The exit code of `status`, and the states of Prefect and its worker."""
    done = subprocess.run([*COMMAND, "status", "--json"], capture_output=True, text=True)
    services = json.loads(done.stdout)
    return done.returncode, services["prefect"]["state"], services["worker"]["state"]


def test_status_down_and_unschedule_create_no_workspace(workspace):
    assert states() == (0, "stopped", "stopped")
    cli("down")
    assert f"Nothing is scheduled in the workspace {workspace.root}" in cli("unschedule", "moths", ok=False).stderr
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    ("changes", "cron", "message"),
    [
        ({"train": "data/gone"}, "0 2 * * *", "names data that is not there: data/gone"),
        ({"train": "gone"}, "0 2 * * *", "'gone' is neither a folder in .* nor a dataset"),
        ({}, "0 2 30 2 *", "never comes"),
        ({}, "at night", "is no schedule"),
    ],
)
def test_schedule_refuses_a_night_that_could_never_run(workspace, tmp_path, drawn, tiny, changes, cron, message):
    recipe = camdiff_recipe(tmp_path / "moths.yaml", drawn, tiny, **changes)
    with pytest.raises(CamoflowError, match=message):
        camoflow.schedule(recipe, cron)
    assert not workspace.root.exists()


def test_schedule_prints_the_next_run_and_a_link(site, capsys):
    from camoflow.flows.cli.summaries.jobs import show_scheduled

    scheduled = camoflow.schedule(site.recipe, ONCE_IN_FOUR_YEARS, timezone="Asia/Tokyo")
    show_scheduled(scheduled)
    printed = capsys.readouterr().out
    assert "-02-29 at 02:00" in printed
    assert scheduled.link in printed
    assert f"{scheduled.next_run.astimezone(UTC):%m-%d %H:%M}" == "02-28 17:00"
    assert scheduled.next_run > datetime.now(UTC)


@pytest.mark.parametrize("switch", ["deployment", "schedule"])
def test_a_paused_schedule_stays_paused_until_it_is_resumed(site, switch, capsys):
    from camoflow.flows.cli.summaries.jobs import show_scheduled

    def will_run():
        (deployment,) = ask(site.workspace, "deployments")
        return not deployment["paused"] and deployment["schedules"][0]["active"]

    (deployment,) = ask(site.workspace, "deployments")
    api, path = prefect_api(site.workspace), f"/deployments/{deployment['id']}"
    if switch == "deployment":
        api.post(f"{path}/pause_deployment").raise_for_status()
    else:
        api.patch(f"{path}/schedules/{deployment['schedules'][0]['id']}", json={"active": False}).raise_for_status()
    again = camoflow.schedule(site.recipe, ONCE_IN_FOUR_YEARS)
    show_scheduled(again)
    assert (again.paused, again.next_run, will_run()) == (True, None, False)
    assert "--resume" in capsys.readouterr().out
    assert not camoflow.schedule(site.recipe, ONCE_IN_FOUR_YEARS, resume=True).paused
    assert will_run()


@needs(chromium(), "Chromium")
def test_the_link_leads_to_the_schedule_after_a_login(site):
    from playwright.sync_api import expect, sync_playwright

    prefect = camoflow.status()["prefect"]
    assert f"paste the whole of {prefect.login}" in cli("status").stdout
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        page.route(lambda url: not url.startswith(prefect.address), lambda route: route.abort())
        page.goto(site.scheduled.link)
        page.locator("input[type=password]").fill(Path(prefect.login).read_text().strip())
        page.keyboard.press("Enter")
        expect(page.get_by_text("moths", exact=True).first).to_be_visible(timeout=60_000)
        assert site.scheduled.link.rpartition("/")[2] in page.url


@pytest.mark.parametrize("block", ["custom-webhook/gone", "slack"])
def test_schedule_warns_of_a_notification_block_that_prefect_lacks(site, drawn, tiny, tmp_path, block, caplog):
    camoflow.schedule(camdiff_recipe(tmp_path / "other.yaml", drawn, tiny, name="other", notify=block), "0 2 29 2 *")
    assert camoflow.unschedule("other").deployments == ["nightly/other"]
    assert f"Prefect has no block '{block}'" in caplog.text


def test_a_night_outlives_its_prefect_server_and_one_that_it_crowds_out_notifies(site):
    workspace = site.workspace
    with night_under_way(workspace) as night:
        lease = state_of(workspace, night)["state_details"]["deployment_concurrency_lease_id"]
        kill(workspace, "prefect")
        assert states() == (1, "died", "running")
        assert f"prefect has died; see {workspace.root}/logs/prefect.log" in cli("status", ok=False).stdout
        camoflow.up()
        assert states() == (0, "running", "running")
        # The night does this every few minutes, and is ended if the lease is gone.
        renewal = f"/v2/concurrency_limits/leases/{lease}/renew"
        assert prefect_api(workspace).post(renewal, json={"lease_duration": 300}).is_success
        (message,) = messages_about(site, start_night(workspace))
    assert message["subject"] == "camoflow: the night of moths was cancelled"
    assert "concurrency limit" in message["body"]
    assert outcome_of(workspace, night) == "COMPLETED"
    assert slots_taken(workspace) == 0


def test_that_night_left_its_model_on_the_mlflow_server(site, drawn, tmp_path):
    (model,) = httpx.get(f"{site.mlflow}/api/2.0/mlflow/registered-models/search").json()["registered_models"]
    assert (model["name"], model["aliases"]) == ("moths", [{"alias": "champion", "version": "1"}])
    assert camoflow.predict("moths", drawn / "test/images", tmp_path).images == 6
    assert not (site.workspace.root / "mlflow/mlflow.db").exists()


def test_a_night_that_a_person_cancels_notifies_and_its_password_shows_nowhere(site):
    workspace = site.workspace
    password_file = workspace.root / "prefect/password"
    password = password_file.read_text().strip().partition(":")[2]
    with night_under_way(workspace) as night:
        command_lines = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
        cancel = {"state": {"type": "CANCELLING"}}
        prefect_api(workspace).post(f"/flow_runs/{night['id']}/set_state", json=cancel).raise_for_status()
        assert outcome_of(workspace, night) == "CANCELLED"
    assert [message["subject"] for message in messages_about(site, night)] == [
        "camoflow: the night of moths was cancelled"
    ]

    assert httpx.post(f"{find_service(workspace, 'prefect').address}/api/deployments/filter").status_code == 401
    assert password_file.stat().st_mode & 0o777 == 0o600
    assert not any(password in line for line in command_lines)
    found = subprocess.run(["grep", "-rlF", "-f-", workspace.root], input=password, capture_output=True, text=True)
    assert found.stdout.splitlines() == [str(password_file)]


def test_a_night_lost_in_a_power_cut_notifies_at_the_next_start(site):
    with night_under_way(site.workspace) as night:
        kill(site.workspace, "worker", "prefect")
    assert states() == (1, "died", "died")
    camoflow.up()
    assert (outcome_of(site.workspace, night), slots_taken(site.workspace)) == ("CRASHED", 0)
    (message,) = messages_about(site, night)
    assert message["subject"] == "camoflow: the night of moths failed"
    assert "power cut" in message["body"]


def test_a_recipe_that_no_longer_parses_notifies_whom_it_last_named(site):
    intact = site.recipe.read_text()
    site.recipe.write_text("job: [camdiff")
    try:
        (message,) = messages_about(site, start_night(site.workspace))
        site.messages.clear()
        with pytest.raises(CamoflowError, match="is not valid YAML"):
            camoflow.night(site.recipe)
    finally:
        site.recipe.write_text(intact)
    for sent in (message, *site.messages):
        assert sent["subject"] == "camoflow: the night of moths failed"
        assert "is not valid YAML" in sent["body"]
    assert len(site.messages) == 1


def test_a_night_passes_beside_a_competing_writer_and_only_its_flow_run_is_tagged(site):
    with competing_writer(site.workspace, busy=0.1):
        assert camoflow.night(site.recipe, "2027-01-01").model == "moths@2"
    night = runs_in(site.workspace, "COMPLETED")[0]
    tasks = ask(site.workspace, "task_runs", flow_runs={"id": {"any_": [night["id"]]}})
    assert len(night["tags"]) == 1
    assert {(task["state_type"], len(task["tags"])) for task in tasks} == {("COMPLETED", 0)}


@contextmanager
def failing_once_with_500(workspace):
    """The server cannot store a night's summary until it has been asked to, which the block's end waits for."""
    log = workspace.root / "logs/prefect.log"
    with closing(sqlite3.connect(workspace.root / "prefect/prefect.db", timeout=60, isolation_level=None)) as database:
        database.execute("CREATE TRIGGER fault BEFORE INSERT ON artifact BEGIN SELECT * FROM missing_table; END")
        yield
        wait_for(lambda: "no such table: main.missing_table" in log.read_text(), 300)
        database.execute("DROP TRIGGER fault")


@contextmanager
def suspended(workspace, service):
    process = find_process(find_service(workspace, service).process)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def files_in(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def test_a_copy_leaves_the_original_alone_and_its_night_retries_a_500(site, tmp_path, monkeypatch):
    original = site.workspace
    kill(original, "worker")
    night = start_night(original)  # it is due, with the original's paths, when the copy is made
    with suspended(original, "prefect"):  # or its database could change while it is being copied
        shutil.copytree(site.project, tmp_path / "copy")
    before = files_in(original.root / "store")
    monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / "copy/.camoflow"))
    copy = Workspace.current()
    assert states() == (0, "stopped", "stopped")
    camoflow.down()
    assert find_service(original, "prefect")
    try:
        with failing_once_with_500(copy):
            camoflow.up()
        assert outcome_of(copy, night) == "COMPLETED"
        assert runs_in(copy, "COMPLETED")[0]["parameters"]["recipe"] == str(tmp_path / "copy/moths.yaml")
    finally:
        camoflow.down()
    assert files_in(original.root / "store") == before
    assert service_processes(copy) == []
    assert find_service(original, "prefect")


def start_as_0_2_0_did(workspace):
    """With no password and leases in memory, and recorded without their marks."""
    server = prefect_service(workspace)
    server = replace(server, environment={"PREFECT_HOME": server.environment["PREFECT_HOME"]})
    address = wait_for_service(workspace, server, join(workspace, server, UNTIL_DOWN))
    for run in runs_in(workspace, "SCHEDULED"):
        prefect_api(workspace).delete(f"/flow_runs/{run['id']}").raise_for_status()
    join(workspace, worker_service(workspace, f"{address}/api", login=None), UNTIL_DOWN)
    for file in (workspace.root / "services").glob("*.json"):
        record = json.loads(file.read_text())
        del record["mark"]
        file.write_text(json.dumps(record))


def test_servers_and_a_stuck_slot_left_by_0_2_0_are_mended_by_the_next_command(site):
    workspace = site.workspace
    start_as_0_2_0_did(workspace)
    (limit,) = ask(workspace, "v2/concurrency_limits")
    prefect_api(workspace).patch(f"/v2/concurrency_limits/{limit['id']}", json={"active_slots": 1}).raise_for_status()
    assert "running without a password" in cli("status").stdout
    old_worker = find_service(workspace, "worker")

    camoflow.schedule(site.recipe, ONCE_IN_FOUR_YEARS)
    assert httpx.post(f"{find_service(workspace, 'prefect').address}/api/deployments/filter").status_code == 401
    assert slots_taken(workspace) == 0
    assert not old_worker.is_alive
    assert states() == (0, "running", "running")


def test_a_workspace_that_is_moved_while_it_runs_takes_its_services_and_schedule_along(site, monkeypatch):
    moved = site.project.with_name("moved")
    site.project.rename(moved)
    site.patch.setenv("CAMOFLOW_HOME", str(moved / ".camoflow"))
    old, site.workspace, site.recipe = site.workspace, Workspace.current(), moved / "moths.yaml"
    assert states() == (1, "moved", "moved")

    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "me:my-own")
    camoflow.up()
    assert states() == (0, "running", "running")
    assert service_processes(old) == []
    (deployment,) = ask(site.workspace, "deployments")
    assert deployment["parameters"] == {"recipe": str(site.recipe)}
    root = site.workspace.root
    assert deployment["job_variables"]["env"] == {"CAMOFLOW_HOME": str(root), "CAMOFLOW_STORE": str(root / "store")}
    assert not site.project.exists()


def test_a_worker_that_outlived_a_move_builds_no_workspace_in_the_old_place(site):
    """The night gets the environment that such a worker gives it."""
    environment = os.environ | {
        "CAMOFLOW_HOME": str(site.project / ".camoflow"),
        "CAMOFLOW_SERVICE": f"{site.project}/.camoflow:worker:0",
        "PREFECT_API_URL": f"{find_service(site.workspace, 'prefect').address}/api",
        "PREFECT_API_AUTH_STRING": "me:my-own",
    }
    assert "The workspace is no longer at" in cli("night", site.recipe, ok=False, env=environment).stderr
    assert not site.project.exists()


def test_the_users_own_password_wins_also_for_a_shell_without_it(site):
    server = find_service(site.workspace, "prefect")
    generated = (site.workspace.root / "prefect/password").read_text().strip()
    answers = [
        httpx.post(f"{server.address}/api/deployments/filter", auth=tuple(login.split(":"))).status_code
        for login in ("me:my-own", generated)
    ]
    assert answers == [200, 401]
    assert camoflow.up()["prefect"].login == "$PREFECT_SERVER_API_AUTH_STRING"
    assert server.is_alive


def test_another_workspace_is_told_that_it_needs_the_password(site, workspace):
    environment = os.environ | {"PREFECT_API_URL": f"{find_service(site.workspace, 'prefect').address}/api"}
    assert "Set PREFECT_API_AUTH_STRING" in cli("unschedule", "moths", ok=False, env=environment).stderr


def test_unschedule_takes_a_file_or_a_name_and_keeps_past_nights(site):
    past = len(runs_in(site.workspace, *ENDED))
    with pytest.raises(CamoflowError, match="Did you mean 'moths'"):
        camoflow.unschedule("moth")
    assert camoflow.unschedule("moths").deployments == ["nightly/moths"]
    camoflow.schedule(site.recipe, ONCE_IN_FOUR_YEARS)
    site.recipe.unlink()
    # With the address that Prefect's own commands need, and without the password.
    environment = os.environ | {"PREFECT_API_URL": f"{find_service(site.workspace, 'prefect').address}/api"}
    assert cli("unschedule", site.recipe, env=environment).stdout == "nightly/moths is no longer scheduled.\n"
    assert ask(site.workspace, "deployments") == ask(site.workspace, "automations") == []
    assert len(ask(site.workspace, "flow_runs")) == past

    camoflow.down()
    assert states() == (0, "stopped", "stopped")
    assert service_processes(site.workspace) == []
