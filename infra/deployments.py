"""Scheduled nights, as Prefect stores them, and the paths in them."""

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter
from prefect.client.schemas.responses import DeploymentResponse


def scheduled_nights(client: SyncPrefectClient) -> list[DeploymentResponse]:
    deployments = client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": ["nightly"]}}))
    return [deployment for deployment in deployments if "recipe" in deployment.parameters]
