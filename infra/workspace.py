"""Where state lives: `$CAMOFLOW_HOME`, else the nearest `.camoflow`. Datasets are in `$CAMOFLOW_STORE`, else in it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Concatenate

from camoflow.infra.store.blobs import RemoteBlobs, StoredBlobs
from camoflow.infra.store.cache import cache_limit, trim
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.leases import working
from camoflow.infra.store.locations import is_remote, open_storage

FOLDER_NAME = ".camoflow"


@dataclass(frozen=True)
class Workspace:
    """One object serves a whole command, so that its steps share connections, pending uploads and a lease."""

    root: Path
    store_location: str

    @staticmethod
    def current() -> "Workspace":
        """The workspace that the environment and the working directory mean. Nothing is created."""
        home = os.environ.get("CAMOFLOW_HOME")
        root = (Path(home).expanduser() if home else _nearest_workspace(Path.cwd())).resolve()
        store = os.environ.get("CAMOFLOW_STORE") or str(root / "store")
        if not is_remote(store):
            store = str(Path(store).expanduser().resolve())
        return Workspace(root, store)

    def __reduce__(self) -> tuple[type["Workspace"], tuple[Path, str]]:
        # Another process opens connections of its own.
        return Workspace, (self.root, self.store_location)

    @cached_property
    def store(self) -> Store:
        storage = open_storage(self.store_location)
        blobs_type = RemoteBlobs if is_remote(self.store_location) else StoredBlobs
        return Store(blobs_type(storage, self.root / "cache"), self._store_in_words)

    @property
    def has_store(self) -> bool:
        return is_remote(self.store_location) or Path(self.store_location).is_dir()

    @property
    def holds_its_store(self) -> bool:
        """If not, other workspaces may share the store."""
        return Path(self.store_location).is_relative_to(self.root)

    def folder(self, *parts: str) -> Path:
        """A folder to write to, which is created."""
        path = self.root.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def cache(self, kind: str) -> Path:
        """A folder whose contents can all be made again."""
        return self.folder("cache", kind)

    def trim_caches(self) -> None:
        trim(self.root / "cache", ("features", "media", "blobs"), cache_limit())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """While the block runs, `gc` deletes nothing. Blocks within it share its lease."""
        lease = nullcontext() if self._users else working(self.store.storage)
        with lease:
            self._users.append(None)
            try:
                yield
            finally:
                self._users.pop()

    @cached_property
    def _users(self) -> list[None]:
        return []

    @property
    def _store_in_words(self) -> str:
        return f"the workspace {self.root}" if self.holds_its_store else f"the store {self.store_location}"


type Step[**Arguments, Result] = Callable[Concatenate[Workspace, Arguments], Result]


def uses_store[**Arguments, Result](step: Step[Arguments, Result]) -> Step[Arguments, Result]:
    """While `step` runs, `gc` deletes nothing."""

    @wraps(step)
    def leased(workspace: Workspace, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with workspace.in_use():
            return step(workspace, *args, **kwargs)

    return leased


def reads_store[**Arguments, Result](step: Step[Arguments, Result]) -> Step[Arguments, Result]:
    """`uses_store` for a step that must not create a workspace just to find it empty."""

    @wraps(step)
    def leased(workspace: Workspace, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with workspace.in_use() if workspace.has_store else nullcontext():
            return step(workspace, *args, **kwargs)

    return leased


def _nearest_workspace(folder: Path) -> Path:
    """In `folder` or above it, as git finds a repository. If there is none, where a new one would go."""
    if not (folder / FOLDER_NAME).is_dir():
        for parent in folder.parents:
            if _is_own_folder(parent / FOLDER_NAME):
                return parent / FOLDER_NAME
    return folder / FOLDER_NAME


def _is_own_folder(path: Path) -> bool:
    """Anyone can leave a workspace in /tmp, and it must not catch what others do below that."""
    return path.is_dir() and (os.name != "posix" or path.stat().st_uid == os.geteuid())
