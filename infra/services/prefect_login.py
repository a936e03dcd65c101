"""The password of the workspace's Prefect server. Whoever can reach that server can run commands as its owner."""

import os
from pathlib import Path
from secrets import token_hex

from filelock import FileLock

from camoflow.components.support.files import scratch_beside
from camoflow.infra.processes import environment_of
from camoflow.infra.services.lifecycle import find_service
from camoflow.infra.workspace import Workspace

LOGIN_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
_OWNER_ONLY = 0o600


def prefect_login(workspace: Workspace) -> str:
    """As `name:password`."""
    # A command from a shell without the user's variable must not restart the server, and end a night, to change it.
    return os.environ.get(LOGIN_VARIABLE) or _login_in_use(workspace) or _stored_login(workspace)


def where_login_is(workspace: Workspace) -> str | None:
    """The file or the variable that the running server's login came from. None if it has none."""
    login = _login_in_use(workspace)
    if login is None:
        return None
    file = _login_file(workspace)
    is_stored = file.exists() and file.read_text().strip() == login
    return str(file) if is_stored else f"${LOGIN_VARIABLE}"


def _login_in_use(workspace: Workspace) -> str | None:
    server = find_service(workspace, "prefect")
    return environment_of(server.process).get(LOGIN_VARIABLE) if server else None


def _stored_login(workspace: Workspace) -> str:
    file = _login_file(workspace)
    with FileLock(workspace.folder("prefect") / "password.lock"):
        if not file.exists() or not file.read_text().strip():
            with scratch_beside(file) as scratch:
                scratch.touch(mode=_OWNER_ONLY)
                scratch.write_text(f"camoflow:{token_hex(16)}\n")
                scratch.replace(file)
    file.chmod(_OWNER_ONLY)  # a copy or an archive may not have kept this
    return file.read_text().strip()


def _login_file(workspace: Workspace) -> Path:
    return workspace.root / "prefect" / "password"
