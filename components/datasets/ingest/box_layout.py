"""Which format a folder's box labels are in, and which image each belongs to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from camoflow.components.datasets.formats.catalogue import BOX_FORMATS
from camoflow.components.datasets.formats.descriptions import Descriptions
from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import Labels
from camoflow.components.datasets.formats.signatures import format_of_suffix
from camoflow.components.datasets.ingest.image_index import ImageIndex
from camoflow.components.datasets.ingest.layout import LABEL_SUFFIXES, Layout, recognise_images
from camoflow.components.datasets.names import is_image_file, split_of, split_of_label_file
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError

_READ_AS_UNLABELLED = "--format images reads the photos without labels"


def recognise_boxes(root: Path, files: Sequence[str], format: str = "auto") -> Layout:
    """The photos of a folder with their box labels; or, if `format` is auto and there are none, the photos alone.

    Raises:
        CamoflowError: If there are labels, but none of them can be used.
    """
    images = recognise_images(files)
    index = ImageIndex(entry.image_file for entry in images.entries)
    label_files = LabelFiles(
        root,
        [file for file in files if not is_image_file(file)],
        has_image=lambda file: bool(index.beside(file)),
        chosen=None if format == "auto" else format,
    )
    unmatched: dict[str, Labels] = {}
    for name in BOX_FORMATS if format == "auto" else [format]:
        claims = [(labels, _images_of(labels, index)) for labels in BOX_FORMATS[name].read(label_files)]
        if any(found for _, found in claims):
            return _with_labels(images, claims, name, label_files)
        readable = next((labels for labels, _ in claims if not labels.fault and labels.boxes), None)
        if readable:
            unmatched[name] = readable

    if images.entries:
        _refuse_unusable_labels(label_files, unmatched, an_image=images.entries[0].image_file)
    if format != "auto":
        raise CamoflowError(f"'{root}' holds no {format} labels for its images. Try without --format.")
    return images


def summarise_other_labels(layout: Layout) -> Layout:
    """One finding in place of one for each label file that was not read."""
    unread = {finding.file for finding in layout.findings if finding.fault == "not_an_image"}
    others = sorted(file for file in unread if file.lower().endswith(LABEL_SUFFIXES))
    if not others:
        return layout
    detail = f"the {layout.format} labels were read, and {len(others)} other files such as this were not"
    summary = Finding(others[0], "marked", "other_labels", f"{detail}; --format chooses")
    return replace(layout, findings=[*layout.without_findings_on(others).findings, summary])


def _images_of(labels: Labels, index: ImageIndex) -> list[str]:
    if labels.image is None:
        return index.beside(labels.file)
    found = index.named(labels.image, labels.file)
    # CVAT puts each subset's images in a folder, and names such as frame_0 recur in all of them.
    in_own_split = [image for image in found if labels.split and split_of(image) == labels.split]
    return in_own_split or found


def _refuse_unusable_labels(files: LabelFiles, unmatched: dict[str, Labels], an_image: str) -> None:
    """Publishing such a folder as unlabelled would hide that its labels were lost."""
    for format, labels in unmatched.items():
        raise CamoflowError(
            f"'{files.root}' has {format} labels, but no label names an image in it. One label is '{labels.source}', "
            f"and one image is '{an_image}'. Make their names agree, or {_READ_AS_UNLABELLED}."
        )
    for file in files.files:
        format_name = files.formats.get(file) or format_of_suffix(file)
        if format_name and format_name not in BOX_FORMATS:
            raise CamoflowError(
                f"'{files.root / file}' is in a label format that camoflow does not read: {format_name}. "
                f"Export the labels as one of {', '.join(BOX_FORMATS)}; or {_READ_AS_UNLABELLED}."
            )
        if file in files.faults and file.lower().endswith(".json"):
            raise files.refusal(file, files.faults[file])


def _with_labels(images: Layout, claims: list[tuple[Labels, list[str]]], format: str, files: LabelFiles) -> Layout:
    """`claims` holds each image's labels, with the images that they may be for."""
    labels_of: dict[str, Labels] = {}
    set_aside: dict[str, Finding] = {}
    layout = replace(images, kind="boxes", format=format, declared=[])
    for labels, found in claims:
        for image in found:
            split = labels.split or split_of_label_file(labels.file, is_named_for_its_image=labels.image is None)
            if split:
                layout.declared.append((image, split))
            fault = _fault_of(labels, image, earlier=labels_of.setdefault(image, labels), is_ambiguous=len(found) > 1)
            if fault:
                set_aside.setdefault(image, fault)

    findings = [*set_aside.values(), *_unpaired(claims), *_similar_classes(labels_of.values())]
    findings += [Finding(file, "marked", "assumed", remark) for file, remark in files.remarks.items()]
    entries = []
    for entry in images.entries:
        if entry.image_file in set_aside:
            continue
        own = labels_of.get(entry.image_file)
        entries.append(replace(entry, boxes=own.boxes, frame=own.frame) if own else entry)
        if own and own.skipped:
            detail = f"shapes with no area were left out: {', '.join(own.skipped)}"
            findings.append(Finding(entry.image_file, "marked", "shape_without_area", detail))
    used = {labels.file for labels, _ in claims} | set(filter(Descriptions.holds, files.files))
    findings += images.without_findings_on(used).findings
    return replace(layout, entries=entries, findings=findings, labels=labels_of)


def _fault_of(labels: Labels, image: str, earlier: Labels, is_ambiguous: bool) -> Finding | None:
    if labels.fault:
        return Finding(image, "set_aside", "bad_label", f"{labels.source}: {labels.fault}")
    if labels.skipped and not labels.boxes:
        detail = f"{labels.source}: it has only shapes with no area ({', '.join(labels.skipped)}), which make no box"
        return Finding(image, "set_aside", "bad_label", detail)
    if is_ambiguous:
        detail = f"{labels.source} could be for several images; rename one"
        return Finding(image, "set_aside", "ambiguous_name", detail)
    if earlier is not labels and earlier.boxes != labels.boxes:
        detail = f"{earlier.source} and {labels.source} label it differently"
        return Finding(image, "set_aside", "ambiguous_name", detail)
    return None


def _similar_classes(all_labels: Iterable[Labels]) -> list[Finding]:
    """Names that people type by hand drift, as `Can` and `can.` do. They stay apart, as they may be meant to."""
    file_of = {box.label: labels.file for labels in all_labels for box in labels.boxes}
    first_spelling: dict[str, str] = {}
    findings = []
    for name, file in file_of.items():
        letters = re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", name).casefold())
        other = first_spelling.setdefault(letters, name)
        if other != name:
            detail = f"'{name}' and '{other}' were read as two classes; spell them alike if they are one"
            findings.append(Finding(file, "marked", "similar_classes", detail))
    return findings


def _unpaired(claims: list[tuple[Labels, list[str]]]) -> list[Finding]:
    """A file whose images were not downloaded at all gets one finding, and not one for each of them."""
    paired_files = {labels.file for labels, found in claims if found}
    unpaired = [labels for labels, found in claims if not found]
    findings = [
        Finding(labels.source, "set_aside", "unpaired_label", "no image has this name")
        for labels in unpaired
        if labels.file in paired_files
    ]
    for file, count in Counter(labels.file for labels in unpaired if labels.file not in paired_files).items():
        detail = "no image has this name" if count == 1 else f"none of the {count} images that it lists is here"
        findings.append(Finding(file, "set_aside", "unpaired_label", detail))
    return findings
