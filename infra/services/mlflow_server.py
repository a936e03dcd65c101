"""MLflow's database and UI for the workspace. Nothing here imports MLflow, which is slow to load."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from camoflow.infra.services.lifecycle import LOOPBACK, Service, find_service
from camoflow.infra.workspace import Workspace

_USUAL_PORT = 5000
SCORES_VIEW = "scores"  # a shared view of an experiment's runs, with their headline scores as columns


def own_database(workspace: Workspace) -> Path:
    return workspace.root / "mlflow" / "mlflow.db"


def is_own_database(workspace: Workspace, uri: str) -> bool:
    """Also when MLFLOW_TRACKING_URI names it, as it does after `mlflow.set_tracking_uri`."""
    path = uri.removeprefix("sqlite:///")
    return path != uri and Path(unquote(path)).resolve() == own_database(workspace).resolve()


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database), safe='/: ')}"


def tracking_uri(workspace: Workspace) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(own_database(workspace))


def is_served(uri: str) -> bool:
    return uri.startswith(("http", "databricks"))


def mlflow_service(workspace: Workspace) -> Service:
    start = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--workers", "1", "--no-serve-artifacts"]
    # With its job runners it takes 16 processes and 2.7 GB. The URI may hold a password, so it is no argument.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": tracking_uri(workspace)}
    return Service("mlflow", _USUAL_PORT, lambda port: [*start, "--port", str(port)], environment)


def ui_address(workspace: Workspace) -> str:
    """Where the UI is, or will be after `up`."""
    if is_served(uri := tracking_uri(workspace)):
        return without_credentials(uri).rstrip("/")
    instance = find_service(workspace, "mlflow")
    return str(instance.address) if instance else f"http://{LOOPBACK}:{_USUAL_PORT}"


def runs_page(experiment_id: str, run_id: str | None = None) -> str:
    """The part of an address that opens an experiment's runs, or one of them.

    Without the query, a first visit shows MLflow's pages for language models.
    """
    if run_id:
        return f"#/experiments/{experiment_id}/runs/{run_id}?workflowType=machine_learning"
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={SCORES_VIEW}"


def experiment_links(workspace: Workspace) -> dict[str, str]:
    """The address of the runs of each of our experiments in the workspace's own database, by its name."""
    if not own_database(workspace).exists():
        return {}
    with closing(sqlite3.connect(own_database(workspace), timeout=60)) as database:
        query = "SELECT name, experiment_id FROM experiments NATURAL JOIN experiment_tags WHERE key = ?"
        experiments = database.execute(query, [f"mlflow.sharedViewState.{SCORES_VIEW}"]).fetchall()
    return {name: f"{ui_address(workspace)}/{runs_page(number)}" for name, number in experiments}


def without_credentials(uri: str) -> str:
    parts = urlsplit(uri)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
