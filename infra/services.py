"""Local servers on loopback. Each runs while some command needs it, and commands share it."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from camoflow.components.errors import CamoflowError
from camoflow.components.files import write_whole
from camoflow.infra.processes import find_process, identify, stop_process
from camoflow.infra.workspace import Workspace

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 180


@dataclass(frozen=True)
class Service:
    name: str
    usual_port: int  # a free one is taken when this is busy
    command: Callable[[int], Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    scheme: str = "http"
    advice: str = ""  # added to the error when it does not start


@dataclass
class _Record:
    process: str
    port: int
    users: list[str]


@contextmanager
def running(workspace: Workspace, service: Service) -> Iterator[str]:
    """The service's address. It stops with its last user; one that a killed command left is adopted."""
    user = identify()
    try:
        yield _join(workspace, service, user)
    finally:
        _leave(workspace, service.name, user)


def log_file(workspace: Workspace, name: str) -> Path:
    return workspace.folder("logs") / f"{name}.log"


def _join(workspace: Workspace, service: Service, user: str) -> str:
    with _record_file(workspace, service.name) as file:
        record = _live_record(file) or _start(workspace, service)
        record.users.append(user)
        write_whole(file, json.dumps(asdict(record)).encode())
    deadline = time.monotonic() + START_TIMEOUT
    while not _is_listening(record.port):
        if find_process(record.process) is None or time.monotonic() > deadline:
            raise CamoflowError(
                f"{service.name} did not start. Its log is {log_file(workspace, service.name)}. {service.advice}"
            )
        time.sleep(0.1)
    return f"{service.scheme}://{LOOPBACK}:{record.port}"


def _leave(workspace: Workspace, name: str, user: str) -> None:
    with _record_file(workspace, name) as file:
        record = _live_record(file)
        if record is not None:
            if user in record.users:
                record.users.remove(user)
            if any(map(find_process, record.users)):
                write_whole(file, json.dumps(asdict(record)).encode())
                return
            stop_process(record.process)
        file.unlink(missing_ok=True)


def _start(workspace: Workspace, service: Service) -> _Record:
    port = _free_port(service.usual_port)
    with log_file(workspace, service.name).open("ab") as log:
        process = subprocess.Popen(
            service.command(port),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=workspace.root,
            env={**os.environ, "CAMOFLOW_HOME": str(workspace.root), **service.environment},
            # Ctrl-C must reach us first, so that we can still tell the server how the run ended.
            start_new_session=True,
        )
    return _Record(identify(process.pid), port, [])


@contextmanager
def _record_file(workspace: Workspace, name: str) -> Iterator[Path]:
    folder = workspace.folder("services")
    with FileLock(folder / f"{name}.lock"):
        yield folder / f"{name}.json"


def _live_record(file: Path) -> _Record | None:
    record = _Record(**json.loads(file.read_bytes())) if file.exists() else None
    return record if record and find_process(record.process) else None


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
