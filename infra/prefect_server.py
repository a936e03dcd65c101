"""A Prefect server for the workspace. Prefect's temporary one loses task records, so flows get a real one."""

import sys

from camoflow.infra.services import LOOPBACK, Service
from camoflow.infra.workspace import Workspace


def prefect_service(workspace: Workspace) -> Service:
    start = [sys.executable, "-m", "prefect", "--no-prompt", "server", "start", "--host", LOOPBACK]
    environment = {
        "PREFECT_HOME": str(workspace.folder("prefect")),
        # The page then asks whichever port served it.
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default any web page that the user visits could call this server, and through it run commands.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    return Service("prefect", 4200, lambda port: [*start, "--port", str(port)], environment)
