"""What the paths in a recipe mean: they count from its folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.infra.store.datasets import is_valid_name
from camoflow.infra.store.locations import is_remote

_WEIGHTS = ("inpainter", "gate", "backbone", "checker", "segmenter", "weights")


@dataclass
class Anchor:
    folder: Path
    missing: list[str] = field(default_factory=list)  # data that is given as a path, and is not there

    def data(self, source: str) -> str:
        """Absolute, unless it is on S3 or could be a stored dataset's name."""
        if is_remote(source):
            return source
        path = self._path(source)
        if not path.exists():
            if is_valid_name(source.partition("@")[0]):
                return source
            self.missing.append(source)
        return str(path.resolve())

    def local(self, source: str) -> str:
        """Absolute. It must be a file or a folder on this machine."""
        if not self._path(source).exists():
            self.missing.append(source)
        return self.output(source)

    def output(self, destination: str) -> str:
        """Absolute."""
        if is_remote(destination):
            raise CamoflowError(f"'{destination}' is on S3, and counting needs a folder on this machine.")
        return str(self._path(destination).resolve())

    def weights(self, source: str) -> str:
        """Absolute, unless it could be a hub id."""
        path = self._path(source)
        return str(path.resolve()) if path.exists() or source.startswith((".", "/", "~")) else source

    def model(self, source: str) -> str:
        """Absolute, unless it could be a registered model's name. A folder of that name is no model."""
        return source if self._path(source).is_dir() else self.weights(source)

    def each(self, sources: dict[str, str]) -> dict[str, str]:
        return {name: self.data(source) for name, source in sources.items()}

    def settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        given = {name: str(value) for name, value in settings.items() if value not in (None, "", "scratch")}
        anchored = {name: self.weights(given[name]) for name in _WEIGHTS if name in given}
        if "objects" in given:
            anchored["objects"] = self.data(given["objects"])
        if "start_from" in given:
            anchored["start_from"] = self.model(given["start_from"])
        return settings | anchored

    def _path(self, source: str) -> Path:
        if any(character < " " for character in source):
            raise CamoflowError(f"The path {source!r} holds a control character. Write it without double quotes.")
        return self.folder / Path(source.replace("\\", "/")).expanduser()
