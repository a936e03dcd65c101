"""Where state lives: `$CAMOFLOW_HOME`, else `./.camoflow`; and datasets in `$CAMOFLOW_STORE`, else within it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from camoflow.infra.blobs import RemoteBlobs, StoredBlobs
from camoflow.infra.cache import cache_limit, trim
from camoflow.infra.leases import working
from camoflow.infra.storage import is_remote, open_storage
from camoflow.infra.store import Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    root: Path
    store_location: str

    @staticmethod
    def current() -> "Workspace":
        """Within a step this is always the same object, so its connections and pending uploads are shared."""
        if in_use := _in_use.get():
            return in_use
        root = Path(os.environ.get("CAMOFLOW_HOME") or ".camoflow").expanduser().resolve()
        store = os.environ.get("CAMOFLOW_STORE") or str(root / "store")
        return Workspace(root, store if is_remote(store) else str(Path(store).expanduser().resolve()))

    @cached_property
    def store(self) -> Store:
        storage = open_storage(self.store_location)
        return Store(
            RemoteBlobs(storage, self.folder("cache")) if is_remote(self.store_location) else StoredBlobs(storage)
        )

    def folder(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def cache(self, kind: str) -> Path:
        """A folder whose contents can all be made again."""
        return self.folder("cache", kind)

    def trim_caches(self) -> None:
        trim(self.folder("cache"), ("features", "media", "blobs"), cache_limit())


_in_use: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


def uses_store(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """While `function` runs, `gc` deletes nothing."""

    @wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _holding_the_store():
            return function(*args, **kwargs)

    return guarded


@contextmanager
def _holding_the_store() -> Iterator[None]:
    # Apart from `guarded`, which Prefect pickles whole for Dask, and a context variable cannot be pickled.
    if _in_use.get():
        yield
        return
    workspace = Workspace.current()
    token = _in_use.set(workspace)
    try:
        with working(workspace.store.storage):
            yield
    finally:
        _in_use.reset(token)
