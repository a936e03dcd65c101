"""Scheduled nights, as Prefect stores them, and the paths in them."""

from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter
from prefect.client.schemas.responses import DeploymentResponse

from camoflow.infra.workspace import Workspace


def scheduled_nights(client: SyncPrefectClient) -> list[DeploymentResponse]:
    deployments = client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": ["nightly"]}}))
    return [deployment for deployment in deployments if "recipe" in deployment.parameters]


def recipe_file(workspace: Workspace, recipe: str) -> Path:
    """A worker runs flows in a temporary folder, so a relative path counts from the folder that holds the workspace."""
    return workspace.root.parent / Path(recipe).expanduser()
