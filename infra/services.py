"""Local servers on loopback. Each runs while some command needs it, or from `up` until `down`."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from camoflow.components.errors import CamoflowError
from camoflow.components.files import write_whole
from camoflow.components.hashing import digest
from camoflow.infra.processes import MARK, find_process, identify, stop_process
from camoflow.infra.workspace import Workspace

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 180
UNTIL_DOWN = "up"  # a user that never goes away by itself


@dataclass(frozen=True)
class Service:
    name: str
    usual_port: int | None  # a free one is taken when this is busy; None for one that does not listen
    command: Callable[[int], Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    scheme: str = "http"
    advice: str = ""  # added to the error when it does not start


@dataclass
class Instance:
    process: str
    address: str | None
    port: int
    environment_hash: str
    users: list[str]


@contextmanager
def running(workspace: Workspace, service: Service) -> Iterator[str]:
    """The service's address. It stops with its last user; one that a killed command left is adopted."""
    user = identify()
    try:
        yield wait_for(workspace, service, join(workspace, service, user))
    finally:
        leave(workspace, service.name, user)


def join(workspace: Workspace, service: Service, user: str) -> Instance:
    """Start the service unless it runs already, and do not wait for it."""
    with _record_file(workspace, service.name) as file:
        instance = _read(file)
        # A server that it depends on may have moved to another port.
        if instance and not (
            find_process(instance.process) and instance.environment_hash == digest(service.environment)
        ):
            stop_process(instance.process, _mark(workspace, service.name))
            instance = replace(_start(workspace, service), users=instance.users)
        instance = instance or _start(workspace, service)
        if user != UNTIL_DOWN or user not in instance.users:
            instance.users.append(user)
        write_whole(file, json.dumps(asdict(instance)).encode())
    return instance


def wait_for(workspace: Workspace, service: Service, instance: Instance) -> str:
    deadline = time.monotonic() + START_TIMEOUT
    while find_process(instance.process) and time.monotonic() < deadline:
        if instance.address is None or _is_listening(instance.port):
            return instance.address or ""
        time.sleep(0.1)
    raise CamoflowError(
        f"{service.name} did not start. Its log is {log_file(workspace, service.name)}. {service.advice}"
    )


def leave(workspace: Workspace, name: str, user: str) -> None:
    with _record_file(workspace, name) as file:
        if instance := _read(file):
            if user in instance.users:
                instance.users.remove(user)
            instance.users = [other for other in instance.users if other == UNTIL_DOWN or find_process(other)]
            if instance.users:
                write_whole(file, json.dumps(asdict(instance)).encode())
            else:
                stop_process(instance.process, _mark(workspace, name))
                file.unlink()


def find_service(workspace: Workspace, name: str) -> Instance | None:
    instance = _read(workspace.root / "services" / f"{name}.json")
    return instance if instance and find_process(instance.process) else None


def log_file(workspace: Workspace, name: str) -> Path:
    return workspace.root / "logs" / f"{name}.log"


def _start(workspace: Workspace, service: Service) -> Instance:
    port = 0 if service.usual_port is None else _free_port(service.usual_port)
    own = {
        "CAMOFLOW_HOME": str(workspace.root),
        "CAMOFLOW_STORE": workspace.store_location,
        MARK: _mark(workspace, service.name),
    }
    workspace.folder("logs")
    with log_file(workspace, service.name).open("ab") as log:
        process = subprocess.Popen(
            service.command(port),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=workspace.root,
            env={**os.environ, **own, **service.environment},
            # Ctrl-C must reach us first, so that we can still tell the server how the run ended.
            start_new_session=True,
        )
    address = f"{service.scheme}://{LOOPBACK}:{port}" if port else None
    return Instance(identify(process.pid), address, port, digest(service.environment), [])


def _mark(workspace: Workspace, name: str) -> str:
    return f"{workspace.root}:{name}"


@contextmanager
def _record_file(workspace: Workspace, name: str) -> Iterator[Path]:
    folder = workspace.folder("services")
    with FileLock(folder / f"{name}.lock"):
        yield folder / f"{name}.json"


def _read(file: Path) -> Instance | None:
    with suppress(FileNotFoundError, ValueError):  # a power cut can leave it empty
        return Instance(**json.loads(file.read_bytes()))
    return None


def _free_port(wanted: int) -> int:
    try:
        listener = socket.create_server((LOOPBACK, wanted))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
