"""Where state lives: `$CAMOFLOW_HOME`, else `./.camoflow`."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from camoflow.infra.storage import DiskStorage
from camoflow.infra.store import Store


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def current(cls) -> Self:
        return cls(Path(os.environ.get("CAMOFLOW_HOME") or ".camoflow").expanduser().resolve())

    @cached_property
    def store(self) -> Store:
        return Store(DiskStorage(self.root / "store"))

    def folder(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def cache(self, kind: str) -> Path:
        """A folder whose contents can all be made again."""
        return self.folder("cache", kind)
