"""What a workspace has on record about its servers. The records travel with it when it is moved or copied."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from secrets import token_hex

from filelock import FileLock

from camoflow.components.support.files import write_whole
from camoflow.infra.processes import MARK, environment_of, find_process, folder_of
from camoflow.infra.workspace import Workspace


@dataclass
class Instance:
    process: str
    address: str | None
    port: int
    environment_hash: str
    users: list[str]
    mark: str  # inherited by all its processes; it begins with where the workspace was when it started

    @property
    def is_alive(self) -> bool:
        return find_process(self.process) is not None

    def was_started_in(self, workspace: Workspace) -> bool:
        return self.mark.startswith(f"{workspace.root}:")


def new_mark(workspace: Workspace, name: str) -> str:
    # The path alone would also match the servers of a later workspace in the place that this one was moved from.
    return f"{workspace.root}:{name}:{token_hex(4)}"


def read_record(workspace: Workspace, name: str) -> Instance | None:
    """The service as it was last started, alive or not. None if the record came along from another workspace."""
    try:
        fields = json.loads(_record_file(workspace.root, name).read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return None
    if "mark" not in fields:  # as 0.2.0 wrote it
        fields["mark"] = environment_of(fields["process"]).get(MARK, f"{workspace.root}:{name}")
    instance = Instance(**fields)
    if instance.is_alive:
        return None if _serves_another_workspace(workspace, name, instance) else instance
    return instance if instance.was_started_in(workspace) else None


def write_record(workspace: Workspace, name: str, instance: Instance) -> None:
    write_whole(_record_file(workspace.root, name), json.dumps(asdict(instance)).encode())


def delete_record(workspace: Workspace, name: str) -> None:
    _record_file(workspace.root, name).unlink()


@contextmanager
def changing_record(workspace: Workspace, name: str) -> Iterator[Instance | None]:
    """Gives the record, which no other command can change until the block ends."""
    with FileLock(workspace.folder("services") / f"{name}.lock"):
        yield read_record(workspace, name)


def _serves_another_workspace(workspace: Workspace, name: str, instance: Instance) -> bool:
    """A server works in its workspace's folder. That follows a move, but stays with the original of a copy."""
    folder = folder_of(instance.process)
    if folder is None:
        return not instance.was_started_in(workspace)
    return _record_file(folder, name).exists() and not folder.samefile(workspace.root)


def _record_file(root: Path, name: str) -> Path:
    return root / "services" / f"{name}.json"
