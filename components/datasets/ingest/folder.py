"""A folder becomes a dataset. Sources are only read, and every file in them is accounted for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.built import Built, Outcome
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.formats.catalogue import BOX_FORMATS
from camoflow.components.datasets.ingest.box_layout import recognise_boxes, summarise_other_labels
from camoflow.components.datasets.ingest.declared_splits import only_split, splits_in_labels, with_declared_splits
from camoflow.components.datasets.ingest.fitting import BOXES_NOT_TURNED, BOXES_TURNED
from camoflow.components.datasets.ingest.layout import Entry, Layout, recognise_masks, recognise_unlabelled
from camoflow.components.datasets.ingest.listing import files_at
from camoflow.components.datasets.ingest.reading import reader
from camoflow.components.datasets.ingest.unlabelled import UNLABELLED_CHOICES, settle_unlabelled
from camoflow.components.datasets.names import as_text, is_non_camouflaged, stem_of
from camoflow.components.datasets.plausibility import DOUBTS
from camoflow.components.datasets.sample import Dataset, Finding, Numbering, Sample, Split
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.imaging.video import DEFAULT_EVERY, is_video_file
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import Journal, Work, run_in_shards
from camoflow.components.support.source_code import code_fingerprint

FORMATS = ("auto", "images", "masks", *BOX_FORMATS)


def reading_key(root: Path) -> str:
    """Stands for all that decides what becomes of a folder's files, apart from the files themselves."""
    return digest("ingest", str(root), code_fingerprint(reader))


def read_folder(
    root: Path,
    blobs: Blobs,
    journal: Journal[Outcome] | None = None,
    format: str = "auto",
    split: str | None = None,
    keep_non_camouflaged: bool = False,
    every: float = DEFAULT_EVERY,
    run: Work[Entry, Outcome] | None = None,
    unlabelled: str | None = None,
) -> Built:
    """Recognise a folder's layout and read it.

    Args:
        root: The folder, or one video.
        blobs: Where the files are kept.
        journal: Remembers finished work, so that only new files are read again.
        format: One of `FORMATS`. `images` reads videos too, and no labels.
        split: The one split to take; or, if the folder declares none, the split that all of it is.
        keep_non_camouflaged: Whether to keep COD10K's NonCAM images.
        every: Seconds between the frames that are taken from a video.
        run: Takes the reader's work elsewhere, such as to other processes.
        unlabelled: What images with no box labels are, `background` or `skip`; by default what the format implies.

    Returns:
        The dataset, not yet checked, with a finding for each input that was repaired, marked or set aside.
    """
    root, files, listing_findings = files_at(root)
    layout = _layout_of(root, files, format, split, unlabelled)
    counts = _camouflage_counts(layout.entries)
    if not keep_non_camouflaged:
        layout = _without_non_camouflaged(layout)
    entries = sorted(layout.entries, key=lambda entry: entry.name)

    def read(wanted: list[Entry]) -> tuple[list[Outcome], list[Outcome]]:
        jobs = {_job_key(root, entry, every): entry for entry in wanted}
        return run_in_shards(jobs, run or reader(root, every, blobs), journal, "Reading images")

    outcomes, reused = read(entries)
    outcomes = _with_boxes_turned_alike(entries, outcomes, read_again=lambda wanted: read(wanted)[0])

    kept: dict[str, Sample] = {}  # by file, or for a video's frame by name
    findings = listing_findings + layout.findings
    doubts = {}
    for entry, outcome in zip(entries, outcomes, strict=True):
        findings += outcome.findings
        kept |= {frame.name: frame for frame in outcome.frames}
        if outcome.sample:
            kept[entry.image_file] = outcome.sample
            doubts[entry.name] = {finding.fault for finding in outcome.findings if finding.fault in DOUBTS}
    findings += _duplicates_across_splits(kept, blobs)

    if layout.kind == "boxes":
        counts["boxes"] = sum(len(sample.boxes) for sample in kept.values())
        counts["backgrounds"] = sum(not sample.boxes for sample in kept.values())
    set_aside = sum(finding.kind == "set_aside" for finding in findings)
    printable = [replace(finding, file=as_text(finding.file), detail=as_text(finding.detail)) for finding in findings]
    return Built(
        dataset=Dataset(layout.kind, tuple(kept.values()), numbering=_numbering(layout, kept)),
        findings=tuple(sorted(printable, key=astuple)),
        reused=sum(len(outcome.samples) for outcome in reused),
        counts={"read": len(kept) + set_aside, "kept": len(kept), "set_aside": set_aside, **counts},
        doubts=doubts,
    )


def _layout_of(root: Path, files: list[str], format: str, split: str | None, unlabelled: str | None) -> Layout:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if unlabelled is not None and unlabelled not in UNLABELLED_CHOICES:
        raise unknown("choice for unlabelled images", unlabelled, UNLABELLED_CHOICES)
    layout = _recognise(root, files, format)
    if layout.kind != "boxes":
        layout = replace(layout, declared=splits_in_labels(layout, root, files))
    layout = with_declared_splits(layout, root, files)
    if split is not None:
        layout = only_split(layout, split, root)
    if layout.kind == "boxes":
        layout = settle_unlabelled(summarise_other_labels(layout), unlabelled, root)
    return layout


def _recognise(root: Path, files: list[str], format: str) -> Layout:
    if format == "images":
        return recognise_unlabelled(files)
    masks = recognise_masks(files) if format in ("auto", "masks") else None
    if masks is None and format == "masks":
        raise CamoflowError(f"'{root}' holds no masks. Expected folders such as Imgs/ and GT/, or images/ and masks/.")
    return masks or recognise_boxes(root, files, format)


def _camouflage_counts(entries: list[Entry]) -> dict[str, int]:
    """Only for COD10K with its NonCAM images."""
    if not any(_is_non_camouflaged(entry) for entry in entries):
        return {}
    counts: Counter[str] = Counter()
    for entry in entries:
        group = "non_camouflaged" if _is_non_camouflaged(entry) else "camouflaged"
        counts[f"{entry.split}_{group}" if entry.split else group] += 1
    return dict(counts)


def _without_non_camouflaged(layout: Layout) -> Layout:
    detail = "COD10K marks it as not camouflaged; --keep-non-camouflaged keeps it"
    entries, findings = [], list(layout.findings)
    for entry in layout.entries:
        if _is_non_camouflaged(entry):
            findings.append(Finding(entry.image_file, "set_aside", "non_camouflaged", detail))
        else:
            entries.append(entry)
    return replace(layout, entries=entries, findings=findings)


def _is_non_camouflaged(entry: Entry) -> bool:
    return is_non_camouflaged(stem_of(entry.image_file))


def _job_key(root: Path, entry: Entry, every: float) -> str:
    def state(file: str) -> object:
        try:
            status = (root / file).stat()
        except OSError:
            return None
        # The change time moves even when a copying program restores the modification time.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    states = [state(file) for file in (entry.image_file, entry.mask_file) if file]
    return digest(repr(entry), states, every if is_video_file(entry.image_file) else None)


def _with_boxes_turned_alike(
    entries: list[Entry], outcomes: list[Outcome], read_again: Callable[[list[Entry]], list[Outcome]]
) -> list[Outcome]:
    """If some photos show that the labelling tool ignored EXIF, it did so too for those where that does not show."""
    faults = [{finding.fault for finding in outcome.findings} for outcome in outcomes]
    were_assumed_upright = [BOXES_NOT_TURNED in own for own in faults]
    if not (any(were_assumed_upright) and any(BOXES_TURNED in own for own in faults)):
        return outcomes
    pairs = zip(entries, were_assumed_upright, strict=True)
    return read_again([replace(entry, drawn_unturned=was_assumed) for entry, was_assumed in pairs])


def _duplicates_across_splits(kept: dict[str, Sample], blobs: Blobs) -> list[Finding]:
    def copies_of(split: Split, among: tuple[Split | None, ...]) -> dict[str, Finding]:
        seen = [sample for sample in kept.values() if sample.split == split]
        if not seen:
            return {}
        files = [file for file, sample in kept.items() if sample.split in among]
        found = {}
        for position, twin in copies([kept[file] for file in files], seen, blobs).found.items():
            detail = f"the same photo as {twin.name}, in the {split} split"
            found[files[position]] = Finding(files[position], "marked", "duplicate_across_splits", detail)
        return found

    findings = copies_of("validation", among=("test", None)) | copies_of("train", among=("validation", "test", None))
    return list(findings.values())


def _numbering(layout: Layout, kept: dict[str, Sample]) -> Numbering:
    labelled = {sample.name: layout.labels[file] for file, sample in kept.items() if file in layout.labels}
    # A file's images share one list of classes, which may be long.
    class_lists = {id(labels.classes): labels.classes for labels in labelled.values()}
    return Numbering(
        classes=tuple(sorted({pair for classes in class_lists.values() for pair in classes})),
        images={name: labels.image_id for name, labels in labelled.items() if labels.image_id is not None},
    )
