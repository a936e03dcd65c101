"""Scheduled nights, as Prefect stores them, and the paths in them."""

import logging
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse

from camoflow.infra.store.locations import is_remote
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

# On a night that was scheduled from a workspace other than the server's, and so does not move with the server's.
GUEST_TAG = "camoflow.guest"


def scheduled_nights(client: SyncPrefectClient) -> list[DeploymentResponse]:
    deployments = client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": ["nightly"]}}))
    return [deployment for deployment in deployments if "recipe" in deployment.parameters]


def recipe_file(workspace: Workspace, recipe: str) -> Path:
    """A worker runs flows in a temporary folder, so a relative path counts from the folder that holds the workspace."""
    return workspace.root.parent / Path(recipe).expanduser()


def follow_workspace(workspace: Workspace, client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    """Point a night that was scheduled before the workspace was moved or copied at where it is now."""
    environment = dict(deployment.job_variables.get("env", {}))
    old_root = Path(environment.get("CAMOFLOW_HOME", workspace.root))
    if old_root == workspace.root or GUEST_TAG in deployment.tags:
        return
    environment["CAMOFLOW_HOME"] = str(workspace.root)
    store = environment.get("CAMOFLOW_STORE")
    if store and not is_remote(store):
        environment["CAMOFLOW_STORE"] = _follow(store, old_root, workspace.root)
    recipe = _follow(deployment.parameters["recipe"], old_root, workspace.root)

    # Runs that are due already have their own copy of the parameters. They come first, as the deployment's old
    # paths are what would make the next command finish this if it were interrupted.
    waiting = {"deployment_id": {"any_": [deployment.id]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(waiting)):
        client.update_flow_run(run.id, parameters=run.parameters | {"recipe": recipe})
    update = DeploymentUpdate(
        parameters=deployment.parameters | {"recipe": recipe},
        job_variables=deployment.job_variables | {"env": environment},
    )
    client.update_deployment(deployment.id, update)
    log.info("The nights of %s were scheduled in %s. They now run here, from %s.", deployment.name, old_root, recipe)


def _follow(path: str, old_root: Path, new_root: Path) -> str:
    """What was in the workspace has come along. What lay beside it has if it lies beside it still."""
    old = Path(path)
    if old.is_relative_to(old_root):
        return str(new_root / old.relative_to(old_root))
    if old.is_relative_to(old_root.parent):
        beside = new_root.parent / old.relative_to(old_root.parent)
        if beside.exists():
            return str(beside)
    return path
