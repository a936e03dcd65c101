"""The files that describe a YOLO dataset: a YAML file, or a plain list of class names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.labels import BadLabel, class_name, decode_text, numbers, read_label_file
from camoflow.components.datasets.names import folder_of, is_image_file, shared_folders, split_named
from camoflow.components.datasets.sample import Split
from camoflow.components.errors import CamoflowError
from camoflow.components.support.yaml_files import parse_yaml

USUAL_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml", "classes.txt", "obj.names")
# Our own exports set this key when their `val` list is only the split by hash, which the source did not declare.
VALIDATION_BY_HASH = "val_by_hash"
_YAML = (".yaml", ".yml")
_LISTS = (".names", ".labels", "/labels.txt")
_MAX_BYTES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Description:
    file: str = ""
    names: dict[int, str] = field(default_factory=dict)
    keypoint_values: int = 0  # how many numbers follow each box
    split_paths: dict[Split, list[str]] = field(default_factory=dict)  # folders and lists of images, as written
    validation_by_hash: bool = False


class Descriptions:
    """Those of one dataset. Nothing is opened until it is asked for."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.root = root
        self.files = [file for file in files if self.holds(file)]
        self.faults: dict[str, CamoflowError] = {}

    @staticmethod
    def holds(file: str) -> bool:
        """Whether a file of this name may be a description."""
        return _has_usual_name(file) or f"/{file.lower()}".endswith(_YAML + _LISTS)

    @cached_property
    def inside(self) -> list[Description]:
        """The readable ones within the dataset's folder."""
        descriptions = []
        for file in self.files:
            try:
                descriptions.append(_read(self.root, file))
            except CamoflowError as error:
                self.faults[file] = error
        return descriptions

    def of_folder(self, folder: str) -> Description:
        """The one that names the classes of a folder of labels, or an empty one.

        That is the topmost in a folder above the labels, else the nearest, else one just above a split's folder.
        """

        def rank(file: str) -> tuple[int, int, bool]:
            shared = shared_folders(file, f"{folder}/")
            is_above = shared == file.count("/")
            return (0 if is_above else 1), (shared if is_above else -shared), not _has_usual_name(file)

        named = {description.file: description for description in self.inside if description.names}
        candidates = sorted([*named, *self.faults], key=rank)
        if not candidates:
            return self._above_a_split()
        best = [file for file in candidates if rank(file) == rank(candidates[0])]
        readable = [named[file] for file in best if file in named]
        if not readable or (best[0] in self.faults and _has_usual_name(best[0])):
            raise self.faults[best[0]]
        for other in readable[1:]:
            if other.names != readable[0].names and not _has_usual_name(other.file):
                raise CamoflowError(
                    f"'{self.root / readable[0].file}' and '{self.root / other.file}' name the classes differently. "
                    "Rename the right one to data.yaml."
                )
        return readable[0]

    def _above_a_split(self) -> Description:
        if not split_named(self.root.name):
            return Description()
        beside = sorted(path.name for path in self.root.parent.glob("*") if path.is_file())
        above = Descriptions(self.root.parent, beside)
        has_names = any(description.names for description in above.inside)
        return above.of_folder("") if has_names or any(map(_has_usual_name, above.faults)) else Description()


def _has_usual_name(file: str) -> bool:
    return file.removeprefix(f"{folder_of(file)}/").lower() in USUAL_NAMES


def _read(root: Path, file: str) -> Description:
    try:
        data = read_label_file(root / file, _MAX_BYTES)
        if not file.lower().endswith(_YAML):
            lines = [class_name(line, unnamed="") for line in decode_text(data).splitlines()]
            if any(is_image_file(word) for line in lines for word in line.split()):
                return Description(file=file)  # it lists images, and not classes
            return Description(file=file, names=dict(enumerate(filter(None, lines))))
        document = parse_yaml(data, str(root / file))
        if not isinstance(document, dict):
            return Description(file=file)
        return Description(
            file=file,
            names=_names(document.get("names")),
            keypoint_values=_keypoint_values(document.get("kpt_shape")),
            split_paths=_split_paths(document),
            validation_by_hash=bool(document.get(VALIDATION_BY_HASH)),
        )
    except BadLabel as error:
        raise CamoflowError(f"The class names in '{root / file}' cannot be read: {error}.") from error


def _names(names: Any) -> dict[int, str]:
    if names is None:
        return {}
    if not isinstance(names, list | dict):
        raise BadLabel(f"expected `names` to be a list such as [bottle, can], but found {names!r:.40}")
    by_number = {}
    for number, name in names.items() if isinstance(names, dict) else enumerate(names):
        if isinstance(name, list | dict):
            raise BadLabel("a name is a list or a mapping")
        by_number[int(numbers([number])[0])] = class_name(name, unnamed=str(number))
    return by_number


def _keypoint_values(shape: Any) -> int:
    if shape is None:
        return 0
    if isinstance(shape, list) and len(shape) == 2:
        points, values_each = numbers(shape)
        if points >= 1 and values_each in (2, 3):
            return int(points) * int(values_each)
    raise BadLabel(f"expected `kpt_shape` to be like [17, 3], but found {shape!r:.40}")


def _split_paths(document: dict[Any, Any]) -> dict[Split, list[str]]:
    base = f"{document['path']}/" if document.get("path") else ""
    paths: dict[Split, list[str]] = {}
    for key, value in document.items():
        split = split_named(str(key))
        if split and value and (split == "test" or not document.get(VALIDATION_BY_HASH)):
            values = value if isinstance(value, list) else [value]
            paths[split] = [base + path for path in values if isinstance(path, str)]
    return paths
