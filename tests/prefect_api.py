from prefect.client.base import PrefectHttpxSyncClient

from camoflow.infra.prefect_login import prefect_login
from camoflow.infra.services import find_service


def prefect_api(workspace):
    """An HTTP client of the workspace's running Prefect server, which retries when the database is locked."""
    address = find_service(workspace, "prefect").address
    name, _, password = prefect_login(workspace).partition(":")
    return PrefectHttpxSyncClient(base_url=f"{address}/api", auth=(name, password), timeout=60)
