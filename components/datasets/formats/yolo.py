"""YOLO text: a class number, then a box, four corners or an outline, all as shares of the image."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import yaml

from camoflow.components.datasets.formats.labels import (
    NORMALISED,
    BadLabel,
    Labels,
    box_around,
    numbers,
    parse_lines,
    read_label_file,
    text_lines,
)
from camoflow.components.datasets.names import as_text, split_named
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.support.yaml_files import parse_yaml

NAME_FILES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml", "classes.txt", "obj.names")
_MAX_NAME_FILE_BYTES = 1_000_000


def parse_yolo(data: bytes, names: Mapping[int, str]) -> Labels:
    """With no `names`, a class is called by its number."""
    return Labels(parse_lines(data, partial(_box, names=names)), NORMALISED)


def class_names(root: Path, files: Sequence[str]) -> dict[int, str]:
    """From the dataset's topmost list of names, else from one just above it if it is a split. Paths are ignored."""
    inside = sorted(
        (file for file in files if file.rpartition("/")[2].lower() in NAME_FILES), key=lambda f: f.count("/")
    )
    above = [root.parent / name for name in NAME_FILES] if split_named(root.name) else []
    for file in [*(root / file for file in inside), *filter(Path.is_file, above)]:
        try:
            data = read_label_file(file, _MAX_NAME_FILE_BYTES)
            if file.suffix.lower() not in (".yaml", ".yml"):
                return dict(enumerate(line.strip() for line in text_lines(data) if line.strip()))
            description = parse_yaml(data, str(file))
            names = description.get("names") if isinstance(description, dict) else None
            if isinstance(names, list | dict):
                pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
                if any(isinstance(name, list | dict) for _, name in pairs):
                    raise BadLabel("a name is a list or a mapping")
                return {int(numbers([number])[0]): as_text(str(name)) for number, name in pairs}
        except BadLabel as error:
            raise CamoflowError(f"The class names in '{file}' cannot be read: {error}.") from error
    return {}


def as_yolo(sample: Sample, labels: Sequence[str]) -> str:
    lines = []
    for box in sample.boxes:
        left, top, right, bottom = (
            edge / side for edge, side in zip(box.xyxy, (sample.width, sample.height) * 2, strict=True)
        )
        shares = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
        lines.append(f"{labels.index(box.label)} {' '.join(f'{share:.8f}' for share in shares)}\n")
    return "".join(lines)


def yolo_description(dataset: Dataset) -> str:
    """Names only those splits that have a folder of their own, so that no tool validates on its training data."""
    folders = {sample.split: f"images/{sample.name.partition('/')[0]}" for sample in dataset.samples
               if sample.split and split_named(sample.name.partition("/")[0])}  # fmt: skip
    splits = {"val" if split == "validation" else split: folder for split, folder in folders.items()}
    return yaml.safe_dump(
        {**(splits or {"train": "images"}), "names": dict(enumerate(dataset.labels))}, sort_keys=False
    )


def _box(words: list[str], names: Mapping[int, str]) -> Box:
    number, *values = numbers(words)
    if number < 0 or not number.is_integer() or (names and int(number) not in names):
        raise BadLabel(
            f"the class is {words[0]}; expected {'one of ' + str(sorted(names)) if names else 'a whole number'}"
        )
    label = names.get(int(number), str(int(number)))
    if len(values) < 4:
        raise BadLabel(f"expected a class and at least four numbers, but found {len(words)} values")
    if max(values) > 2:
        raise BadLabel(f"the value {max(values):g} looks like pixels; expected shares of the image, from 0 to 1")
    if len(values) > 5:
        return box_around([tuple(values)], label)
    x, y, width, height = values[:4]  # a fifth value is a predictor's confidence
    return Box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), label)
