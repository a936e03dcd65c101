"""The files of a folder that may hold labels, as every reader sees them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from camoflow.components.datasets.formats.descriptions import Descriptions
from camoflow.components.datasets.formats.labels import (
    MAX_DATASET_LABEL_BYTES,
    MAX_IMAGE_LABEL_BYTES,
    BadLabel,
    read_label_file,
    rows_of,
)
from camoflow.components.datasets.formats.signatures import format_of_json, format_of_row, format_of_xml
from camoflow.components.datasets.names import folder_of, folder_role
from camoflow.components.errors import CamoflowError

_FILES_SAMPLED = 20
_ROWS_SAMPLED = 20
_FORMAT_OF_FOLDER = {"labels": "yolo", "labeltxt": "dota"}


@dataclass(frozen=True, kw_only=True)
class TextFolder:
    path: str
    files: list[str]
    rows: list[list[str]]  # the words of a sample of its lines
    format: str | None
    is_paired: bool  # whether any of its files has an image's name

    @property
    def could_be_either(self) -> bool:
        """Whether it holds labels that are not plainly YOLO or DOTA: empty, faulty, or pixels with no class name."""
        if not self.is_paired:
            return False
        if self.format is None:
            is_prose = bool(self.rows) and not any(words[0][0].isdecimal() for words in self.rows)
            return not is_prose
        return self.format == "yolo" and _are_in_pixels(self.rows)


def load_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except RecursionError as error:
        raise BadLabel("its brackets are nested too deeply") from error
    except ValueError as error:
        raise BadLabel(f"it is not valid JSON: {error}") from error


def load_xml(data: bytes) -> ElementTree.Element:
    try:
        # Expat itself refuses entities that multiply, and ElementTree fetches none from outside.
        return ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadLabel(f"it is not valid XML: {error}") from error


class LabelFiles:
    """Opens files for the readers, and remembers what each turned out to be."""

    def __init__(self, root: Path, files: Sequence[str], has_image: Callable[[str], bool], chosen: str | None = None):
        """
        Args:
            root: The dataset's folder.
            files: The paths in it that are no images.
            has_image: Whether a file has the name of one of the dataset's images.
            chosen: The format that the user asked for, if any.
        """
        self.root = root
        self.files = files
        self.has_image = has_image
        self.chosen = chosen
        self.descriptions = Descriptions(root, files)
        self.formats: dict[str, str | None] = {}  # of the files that were opened
        self.faults: dict[str, str] = {}  # of those that could not be
        self.remarks: dict[str, str] = {}  # what a reader had to assume about a file

    def ending_in(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    def documents(self, format: str, files: Sequence[str]) -> Iterator[tuple[str, Any]]:
        """Those of the JSON or XML `files` that declare `format`, parsed."""
        for file in files:
            if self.formats.get(file, format) != format:
                continue
            try:
                self.formats[file], document = self._load(file)
            except BadLabel as error:
                self.formats[file], self.faults[file] = None, str(error)
                continue
            if self.formats[file] == format:
                yield file, document

    def refusal(self, file: str, fault: object) -> CamoflowError:
        """The error for a file of many images' labels that cannot be read, and so cannot be done without."""
        return CamoflowError(f"'{self.root / file}' cannot be read: {fault}. Repair it, or choose --format.")

    def text_folders(self, format: str) -> Iterator[TextFolder]:
        """The folders of text labels in `format`. Text declares nothing, so each is judged by many rows at once."""
        is_wanted = self.chosen == format or any(folder.format == format for folder in self._text_folders)
        for folder in self._text_folders:
            if folder.format == format or (is_wanted and folder.could_be_either):
                yield folder

    @cached_property
    def _text_folders(self) -> list[TextFolder]:
        files_by_folder = defaultdict(list)
        for file in self.ending_in(".txt"):
            if not self.descriptions.holds(file):
                files_by_folder[folder_of(file)].append(file)
        folders = []
        for path, files in files_by_folder.items():
            paired = [file for file in files if self.has_image(file)]
            rows = self._sample_rows(paired or files)
            format = _format_of_rows(rows, path)
            self.formats |= dict.fromkeys(paired or files, format)
            folders.append(TextFolder(path=path, files=files, rows=rows, format=format, is_paired=bool(paired)))
        return folders

    def _load(self, file: str) -> tuple[str | None, Any]:
        if file.lower().endswith(".json"):
            document = load_json(read_label_file(self.root / file, MAX_DATASET_LABEL_BYTES))
            return format_of_json(document), document
        limit = MAX_IMAGE_LABEL_BYTES if self.has_image(file) else MAX_DATASET_LABEL_BYTES
        root = load_xml(read_label_file(self.root / file, limit))
        return format_of_xml(root), root

    def _sample_rows(self, files: Sequence[str]) -> list[list[str]]:
        rows: list[list[str]] = []
        files_with_rows = 0
        for file in files:
            with suppress(BadLabel):
                own = [words for _, words in islice(rows_of(read_label_file(self.root / file)), _ROWS_SAMPLED)]
                rows += own
                files_with_rows += bool(own)
            if files_with_rows == _FILES_SAMPLED:
                break
        return rows


def _format_of_rows(rows: list[list[str]], folder: str) -> str | None:
    by_name = _FORMAT_OF_FOLDER.get(folder_role(folder)[1])
    votes = Counter(filter(None, map(format_of_row, rows)))
    commonest, count = votes.most_common(1)[0] if votes else (None, 0)
    # A stray line of notes may look like a format that is only named, and must not stop the work.
    if commonest not in ("yolo", "dota") and count <= len(rows) / 2:
        # A folder that is named for labels is read as such, so that its faults are reported line by line.
        return by_name
    has_numbered_classes = commonest == "yolo" and by_name == "dota" and _are_in_pixels(rows)
    return "dota" if has_numbered_classes else commonest


def _are_in_pixels(rows: list[list[str]]) -> bool:
    """Whether rows of numbers start with DOTA's eight coordinates, which are pixels, unlike YOLO's."""
    numeric = [words for words in rows if format_of_row(words) == "yolo"]
    return all(len(words) >= 9 and max(map(float, words[1:8])) > 2 for words in numeric)
