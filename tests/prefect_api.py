from prefect.client.base import PrefectHttpxSyncClient

from camoflow.infra.services.lifecycle import find_service
from camoflow.infra.services.prefect_login import prefect_login


def prefect_api(workspace):
    """An HTTP client of the workspace's running Prefect server, which retries when the database is locked."""
    address = find_service(workspace, "prefect").address
    name, _, password = prefect_login(workspace).partition(":")
    return PrefectHttpxSyncClient(base_url=f"{address}/api", auth=(name, password), timeout=60)
