"""Local servers on loopback. Each runs while some command needs it, or from `up` until `down`."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest
from camoflow.infra.processes import MARK, find_process, identify, processes_with, stop_process
from camoflow.infra.services.records import (
    Instance,
    changing_record,
    delete_record,
    new_mark,
    read_record,
    write_record,
)
from camoflow.infra.workspace import Workspace

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 180
_PORT = "CAMOFLOW_SERVICE_PORT"
UNTIL_DOWN = "up"  # a user that never goes away by itself


@dataclass(frozen=True)
class Service:
    name: str
    usual_port: int | None  # a free one is taken when this is busy; None for one that does not listen
    command: Callable[[int], Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    scheme: str = "http"
    advice: str = ""  # added to the error when it does not start
    defaults: Mapping[str, str] = field(default_factory=dict)  # variables that the user's own environment overrides


@contextmanager
def running(workspace: Workspace, service: Service) -> Iterator[str]:
    """The service's address. It stops with its last user; one that a killed command left is adopted."""
    user = identify()
    try:
        yield wait_for(workspace, service, join(workspace, service, user))
    finally:
        leave(workspace, service.name, user)


def join(workspace: Workspace, service: Service, user: str) -> Instance:
    """Start the service unless it runs already as it should, and do not wait for it."""
    with changing_record(workspace, service.name) as instance:
        if instance is None:
            instance = _start(workspace, service, wanted_port=service.usual_port, users=[])
        elif not _is_up_to_date(workspace, service, instance):
            stop_process(instance.process, instance.mark)
            # On the same port, its clients find it again.
            instance = _start(workspace, service, wanted_port=instance.port, users=instance.users)
        if user != UNTIL_DOWN or user not in instance.users:
            instance.users.append(user)
        write_record(workspace, service.name, instance)
    return instance


def stop_if_outdated(workspace: Workspace, service: Service) -> None:
    """End now what `join` would end before starting the service again, such as the children of one that has died."""
    with changing_record(workspace, service.name) as instance:
        if instance and not _is_up_to_date(workspace, service, instance):
            stop_process(instance.process, instance.mark)


def wait_for(workspace: Workspace, service: Service, instance: Instance) -> str:
    deadline = time.monotonic() + START_TIMEOUT
    while instance.is_alive and time.monotonic() < deadline:
        if instance.address is None or _is_listening(instance.port):
            return instance.address or ""
        time.sleep(0.1)
    raise CamoflowError(
        f"{service.name} did not start. Its log is {log_file(workspace, service.name)}. {service.advice}"
    )


def leave(workspace: Workspace, name: str, user: str) -> None:
    if read_record(workspace, name) is None:
        return  # taking the lock would create a workspace where there is none
    with changing_record(workspace, name) as instance:
        if instance is None:
            return
        if user in instance.users:
            instance.users.remove(user)
        instance.users = [other for other in instance.users if other == UNTIL_DOWN or find_process(other)]
        if instance.users:
            write_record(workspace, name, instance)
        else:
            stop_process(instance.process, instance.mark)
            delete_record(workspace, name)


def find_service(workspace: Workspace, name: str) -> Instance | None:
    instance = read_record(workspace, name)
    return instance if instance and instance.is_alive else None


def is_kept_up(workspace: Workspace, name: str) -> bool:
    """Whether `up` started the service and no `down` has followed. It may have died since."""
    instance = read_record(workspace, name)
    return instance is not None and UNTIL_DOWN in instance.users


def log_file(workspace: Workspace, name: str) -> Path:
    return workspace.root / "logs" / f"{name}.log"


def _is_up_to_date(workspace: Workspace, service: Service, instance: Instance) -> bool:
    # Its settings change when, for one, a server that it depends on has taken another port.
    same_settings = instance.environment_hash == digest(service.environment)
    return instance.is_alive and instance.was_started_in(workspace) and same_settings


def _start(workspace: Workspace, service: Service, wanted_port: int | None, users: list[str]) -> Instance:
    port = _free_port(wanted_port) if wanted_port else 0
    mark = new_mark(workspace, service.name)
    own = {"CAMOFLOW_HOME": str(workspace.root), "CAMOFLOW_STORE": workspace.store_location, MARK: mark}
    own[_PORT] = str(port)
    workspace.folder("logs")
    with log_file(workspace, service.name).open("ab") as log:
        process = subprocess.Popen(
            service.command(port),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=workspace.root,
            env={**service.defaults, **os.environ, **own, **service.environment},
            # Ctrl-C must reach us first, so that we can still tell the server how the run ended.
            start_new_session=True,
        )
    address = f"{service.scheme}://{LOOPBACK}:{port}" if port else None
    return Instance(
        process=identify(process.pid),
        address=address,
        port=port,
        environment_hash=digest(service.environment),
        users=users,
        mark=mark,
    )


def _free_port(wanted: int) -> int:
    # Another workspace's server may have been given this port, and takes seconds to start listening.
    is_promised = bool(processes_with(_PORT, str(wanted)))
    try:
        listener = socket.create_server((LOOPBACK, 0 if is_promised else wanted))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
