"""The splits that a dataset declares: by folders, by lists of images, by a YOLO description, or in its labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from camoflow.components.datasets.formats.catalogue import BOX_FORMATS
from camoflow.components.datasets.formats.descriptions import Description, Descriptions
from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import MAX_DATASET_LABEL_BYTES, BadLabel, decode_text, read_label_file
from camoflow.components.datasets.ingest.image_index import ImageIndex
from camoflow.components.datasets.ingest.layout import LABEL_SUFFIXES, Layout
from camoflow.components.datasets.names import (
    folder_of,
    folder_role,
    is_image_file,
    split_in_words,
    split_named,
    split_of,
    split_of_label_file,
    stem_of,
)
from camoflow.components.datasets.sample import Finding, Split
from camoflow.components.errors import CamoflowError, unknown

# An image that is declared in several splits goes to the earliest of them, so that test data never trains.
_PRECEDENCE: tuple[Split, ...] = ("test", "validation", "train")


def with_declared_splits(layout: Layout, root: Path, files: Sequence[str]) -> Layout:
    """The layout with each entry in the split that the dataset declares for it, else in that of its folder."""
    lists = _Lists(root, files, layout)
    declared = defaultdict(set)
    for image, split in [*layout.declared, *lists.declarations()]:
        declared[image].add(split)

    entries = []
    findings = layout.without_findings_on(lists.read).findings + lists.findings
    for entry in layout.entries:
        splits = declared.get(entry.image_file, set())
        if entry.split == "test" or not splits:
            splits = splits | {entry.split} if entry.split else splits
        chosen = next((split for split in _PRECEDENCE if split in splits), None)
        entries.append(entry if chosen == entry.split else replace(entry, split=chosen))
        if len(splits) > 1:
            detail = f"it is declared as {' and '.join(sorted(splits))} data; kept as {chosen} data only"
            findings.append(Finding(entry.image_file, "marked", "several_splits", detail))

    in_no_split = [entry.image_file for entry in entries if entry.split is None]
    if in_no_split and any("train" in splits for splits in declared.values()):
        detail = f"{len(in_no_split)} images such as this one are in no declared split, so they do not train"
        findings.append(Finding(in_no_split[0], "marked", "no_split", detail))
    return replace(layout, entries=entries, findings=findings)


def splits_in_labels(layout: Layout, root: Path, files: Sequence[str]) -> list[tuple[str, Split]]:
    """For a folder that is read without its box labels: the splits that those declare, which still hold."""
    candidates = [file for file in files if _may_declare_splits(file)]
    has_images_in_no_split = any(entry.split is None for entry in layout.entries)
    in_split_folders = [file for file in files if has_images_in_no_split and _is_label_in_split_folder(file)]
    if not (candidates or in_split_folders):
        return []
    index = ImageIndex(entry.image_file for entry in layout.entries)
    declared: list[tuple[str, Split]] = []
    for file in in_split_folders:
        split = split_of(file)
        if split:
            declared += [(image, split) for image in index.beside(file)]
    label_files = LabelFiles(root, candidates, has_image=lambda file: bool(index.beside(file)))
    for box_format in BOX_FORMATS.values():
        # These labels were not asked for, so their faults must not stop the work.
        with suppress(CamoflowError):
            for labels in box_format.read(label_files):
                split = labels.split or split_of_label_file(labels.file)
                if split and labels.image:
                    declared += [(image, split) for image in index.named(labels.image, labels.file)]
    return declared


def only_split(layout: Layout, split: str, root: Path) -> Layout:
    """Keep one split. If the source declares none, all of it is declared to be that split."""
    wanted = split_named(split)
    if wanted is None:
        raise unknown("split", split, ("train", "validation", "test"))
    present = {entry.split for entry in layout.entries if entry.split}
    if not present:
        return replace(layout, entries=[replace(entry, split=wanted) for entry in layout.entries])
    if wanted not in present:
        raise CamoflowError(f"'{root}' has no {wanted} split. It has: {', '.join(sorted(present))}.")
    other_splits = present - {wanted}
    other_files = {entry.image_file for entry in layout.entries if entry.split != wanted}
    findings = [
        finding
        for finding in layout.without_findings_on(other_files).findings
        if other_splits.isdisjoint(map(split_named, finding.file.split("/")[:-1]))
    ]
    return replace(layout, entries=[entry for entry in layout.entries if entry.split == wanted], findings=findings)


def _is_label_in_split_folder(file: str) -> bool:
    return file.lower().endswith(LABEL_SUFFIXES) and split_of(file) is not None


def _may_declare_splits(file: str) -> bool:
    name = file.rpartition("/")[2].lower()
    if name.endswith(".json"):
        return split_of_label_file(file) is not None
    return name.endswith((".csv", ".tsv")) or (name.endswith(".xml") and "annotations" in name)


class _Lists:
    """Text files with one image a line, and the folders and lists that YOLO descriptions name."""

    def __init__(self, root: Path, files: Sequence[str], layout: Layout) -> None:
        self.root = root
        self.files = files
        self.layout = layout
        self.read: set[str] = set()
        self.findings: list[Finding] = []

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(entry.image_file for entry in self.layout.entries)

    @cached_property
    def _images_in(self) -> dict[str, set[str]]:
        """By folder, at any depth below it."""
        images = defaultdict(set)
        for entry in self.layout.entries:
            folders = entry.image_file.split("/")[:-1]
            for depth in range(len(folders) + 1):
                images["/".join(folders[:depth]).lower()].add(entry.image_file)
        return images

    def declarations(self) -> Iterator[tuple[str, Split]]:
        descriptions = Descriptions(self.root, self.files).inside
        for description in descriptions:
            yield from self._described(description)
        drawn = {folder_of(description.file) for description in descriptions if description.validation_by_hash}
        for file, split in self._list_files().items():
            if split != "test" and folder_of(file) in drawn:
                self.read.add(file)
            elif file not in self.read:
                # A name such as train_log.txt only hints at a list.
                is_sure = split_named(stem_of(file)) is not None
                yield from ((image, split) for image in self._listed(file, is_sure))

    def _described(self, description: Description) -> Iterator[tuple[str, Split]]:
        images: dict[Split, set[str]] = {}
        for split, paths in description.split_paths.items():
            images[split] = {image for path in paths for image in self._at(path, folder_of(description.file))}
            self.read.add(description.file)
        # Ultralytics demands a `train` and a `val`, so people with no splits give one folder, which declares nothing.
        training = images.get("train", set())
        is_placeholder = len(training) == len(self.layout.entries) and len(images) == 1
        is_placeholder |= sum(own == training for own in images.values()) > 1
        for split, own in images.items():
            if not (is_placeholder and own == training):
                yield from ((image, split) for image in own)

    def _at(self, path: str, folder: str) -> set[str]:
        """The images of a folder or a list. Paths often start on their author's disk, so their end is looked for."""
        parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        for start in range(max(len(parts), 1)):
            candidate = "/".join(filter(None, [folder, *parts[start:]]))
            if candidate.lower().endswith(".txt") and candidate in self.files:
                return self._listed(candidate)
            if candidate.lower() in self._images_in:
                return self._images_in[candidate.lower()]
            if split_named(parts[start] if parts else "") and not any(map(split_in_words, parts[start + 1 :])):
                break  # without its split's folder, the path would mean another split's images
        return set()

    def _list_files(self) -> dict[str, Split]:
        """Such as train.txt, autosplit_val.txt and VOC's ImageSets/Main/test.txt."""
        label_files = {labels.file for labels in self.layout.labels.values()}
        plain: dict[str, Split] = {}
        by_voc_task: defaultdict[str, dict[str, Split]] = defaultdict(dict)
        for file in self.files:
            if not file.lower().endswith((".txt", ".lst", ".csv")) or file in label_files:
                continue
            *folders, _ = file.lower().split("/")
            is_voc = "imagesets" in folders
            # VOC has lists for each class too, such as cat_train.txt, which hold every image.
            split = split_named(stem_of(file)) if is_voc else split_in_words(stem_of(file))
            if split and is_voc:
                by_voc_task[folders[-1]][file] = split
            elif split and not self._is_an_images_label(file):
                plain[file] = split
        # VOC splits its images differently for each task.
        own_task = "segmentation" if self.layout.kind == "masks" else "main"
        for task, lists in by_voc_task.items():
            if task == own_task or own_task not in by_voc_task:
                plain |= lists
        return plain

    def _is_an_images_label(self, file: str) -> bool:
        is_among_labels = folder_role(folder_of(file))[1] in ("labels", "labeltxt")
        return (is_among_labels and not split_named(stem_of(file))) or bool(self._index.beside(file))

    def _listed(self, file: str, is_sure: bool = True) -> set[str]:
        """The images that a list names. Unless it `is_sure` to be one, most of its lines must name an image."""
        try:
            text = decode_text(read_label_file(self.root / file, MAX_DATASET_LABEL_BYTES))
        except BadLabel as error:
            raise CamoflowError(f"The list of images '{self.root / file}' cannot be read: {error}.") from error
        lines = [line.strip() for line in text.splitlines()]
        images_by_line = {line: self._images_on(line, file) for line in lines if line and not line.startswith("#")}
        missing = [line for line, images in images_by_line.items() if not images]
        if not is_sure and len(missing) > len(images_by_line) / 2:
            return set()
        self.read.add(file)
        if missing:
            detail = f"{len(missing)} of its lines name no image here, such as {missing[0]!r:.80}"
            self.findings.append(Finding(file, "marked", "unknown_in_list", detail))
        if not images_by_line:
            self.findings.append(Finding(file, "marked", "empty_list", "it lists no image, so it declares no split"))
        return {image for images in images_by_line.values() for image in images}

    def _images_on(self, line: str, file: str) -> list[str]:
        """A line may go on after the image's name, with its mask or its class."""
        whole = line.strip("\"',;")
        first_word = line.replace(",", " ").replace(";", " ").split(maxsplit=1)[:1]
        names = [*first_word, whole] if first_word and is_image_file(first_word[0]) else [whole, *first_word]
        for name in names:
            found = self._index.named(name.removeprefix("./"), file)
            if found:
                return found
        return []
