"""A folder becomes a dataset. Sources are only read, and every file in them is accounted for."""

from dataclasses import astuple, replace
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.built import Built, Outcome
from camoflow.components.datasets.duplicates import copies
from camoflow.components.datasets.ingest.box_layout import BOX_FORMATS, recognise_boxes
from camoflow.components.datasets.ingest.fitting import BOXES_NOT_TURNED, BOXES_TURNED
from camoflow.components.datasets.ingest.layout import (
    Entry,
    Layout,
    recognise_images,
    recognise_masks,
    recognise_unlabelled,
)
from camoflow.components.datasets.ingest.listing import files_at
from camoflow.components.datasets.ingest.reading import reader
from camoflow.components.datasets.names import as_text, is_non_camouflaged, split_named, stem_of
from camoflow.components.datasets.sample import Dataset, Finding, Sample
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
) -> Built:
    """`root` may be one video. The format `images` reads videos too. `run` can take the reader's work elsewhere."""
    root, files, findings = files_at(root)
    layout = _recognise(root, files, format)
    if split is not None:
        layout = _one_split(layout, split, root)
    findings += layout.findings
    counts = _camouflage_counts(layout.entries)
    entries = []
    for entry in layout.entries:
        if is_non_camouflaged(stem_of(entry.image_file)) and not keep_non_camouflaged:
            detail = "COD10K marks it as not camouflaged; --keep-non-camouflaged keeps it"
            findings.append(Finding(entry.image_file, "set_aside", "non_camouflaged", detail))
        else:
            entries.append(entry)

    entries.sort(key=lambda entry: entry.name)

    def read_all() -> tuple[list[Outcome], list[Outcome]]:
        jobs = {_job_key(root, entry, every): entry for entry in entries}
        return run_in_shards(jobs, run or reader(root, every, blobs), journal, "Reading images")

    outcomes, reused = read_all()
    faults = [{finding.fault for finding in outcome.findings} for outcome in outcomes]
    if {BOXES_TURNED, BOXES_NOT_TURNED} <= set().union(*faults):
        # Some photos show that the labelling tool ignored EXIF, so it did for those where that does not show.
        entries = [replace(e, drawn_unturned=BOXES_NOT_TURNED in own) for e, own in zip(entries, faults, strict=True)]
        outcomes = read_all()[0]
    kept = {
        entry.image_file if outcome.sample else sample.name: sample
        for entry, outcome in zip(entries, outcomes, strict=True)
        for sample in outcome.samples
    }
    findings += [finding for outcome in outcomes for finding in outcome.findings]
    findings += _duplicates_across_splits(kept, blobs)
    if layout.kind == "boxes":
        counts |= {
            "boxes": sum(len(s.boxes) for s in kept.values()),
            "backgrounds": sum(not s.boxes for s in kept.values()),
        }
    set_aside = sum(finding.kind == "set_aside" for finding in findings)
    return Built(
        Dataset(layout.kind, tuple(kept.values())),
        tuple(sorted((replace(f, file=as_text(f.file), detail=as_text(f.detail)) for f in findings), key=astuple)),
        sum(len(outcome.samples) for outcome in reused),
        {"read": len(kept) + set_aside, "kept": len(kept), "set_aside": set_aside, **counts},
    )


def _recognise(root: Path, files: list[str], format: str) -> Layout:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "images":
        return recognise_unlabelled(files)
    layout = recognise_masks(files) if format in ("auto", "masks") else None
    if layout is None and format == "masks":
        raise CamoflowError(f"'{root}' holds no masks. Expected folders such as Imgs/ and GT/, or images/ and masks/.")
    return layout or recognise_boxes(root, files, format) or recognise_images(files)


def _one_split(layout: Layout, split: str, root: Path) -> Layout:
    """Keep one split's folder. If the source has no split folders, all of it is declared to be that split."""
    wanted = split_named(split)
    if wanted is None:
        raise unknown("split", split, ("train", "validation", "test"))
    present = {entry.split for entry in layout.entries if entry.split}
    if not present:
        return replace(layout, entries=[replace(entry, split=wanted) for entry in layout.entries])
    if wanted not in present:
        raise CamoflowError(f"'{root}' has no {wanted} split. It has: {', '.join(sorted(present))}.")
    others = present - {wanted}
    findings = [f for f in layout.findings if not others.intersection(map(split_named, f.file.split("/")[:-1]))]
    return replace(layout, entries=[entry for entry in layout.entries if entry.split == wanted], findings=findings)


def _camouflage_counts(entries: list[Entry]) -> dict[str, int]:
    counts: dict[str, int] = {}
    if any(is_non_camouflaged(stem_of(entry.image_file)) for entry in entries):
        for entry in entries:
            group = "non_camouflaged" if is_non_camouflaged(stem_of(entry.image_file)) else "camouflaged"
            key = f"{entry.split}_{group}" if entry.split else group
            counts[key] = counts.get(key, 0) + 1
    return counts


def _job_key(root: Path, entry: Entry, every: float) -> str:
    def state(file: str) -> object:
        try:
            status = (root / file).stat()
        except OSError:
            return None
        # The change time moves even when a copying program restores the modification time.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    files = filter(None, (entry.image_file, entry.mask_file))
    sampling = [every] if is_video_file(entry.image_file) else []
    return digest(repr(entry), [state(file) for file in files], *sampling)


def _duplicates_across_splits(kept: dict[str, Sample], blobs: Blobs) -> list[Finding]:
    findings = {}
    for split, others in (("validation", ("test", None)), ("train", ("validation", "test", None))):
        seen = [sample for sample in kept.values() if sample.split == split]
        files = [file for file, sample in kept.items() if sample.split in others and seen]
        for position, twin in copies([kept[file] for file in files], seen, blobs).found.items():
            detail = f"the same photo as {twin.name}, in the {split} split"
            findings[files[position]] = Finding(files[position], "marked", "duplicate_across_splits", detail)
    return list(findings.values())
