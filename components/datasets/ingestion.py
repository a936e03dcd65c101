"""A folder becomes a dataset. Sources are only read, and every file in them is accounted for."""

from dataclasses import astuple, replace
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.box_layout import BOX_FORMATS, recognise_boxes
from camoflow.components.datasets.boxes import fit_boxes
from camoflow.components.datasets.duplicates import copies, thumbprint
from camoflow.components.datasets.images import FORMAT_SUFFIXES, Preview, UnreadableImage, preview_image, read_source
from camoflow.components.datasets.layout import (
    DIFF_COD_SUFFIX,
    LABEL_SUFFIXES,
    Entry,
    Layout,
    recognise_images,
    recognise_masks,
)
from camoflow.components.datasets.listing import as_text, list_files
from camoflow.components.datasets.masks import LabelMisfit, encode_mask, fit_mask, read_mask
from camoflow.components.datasets.names import cod10k_category, is_non_camouflaged, split_named, stem_of
from camoflow.components.datasets.sample import Dataset, Finding, Sample
from camoflow.components.datasets.shards import Built, Journal, Outcome, run_in_shards
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.hashing import digest
from camoflow.components.parallel import in_threads

ALGORITHM_VERSION = 1
FORMATS = ("auto", "images", "masks", *BOX_FORMATS)
DIFF_COD_SIDE = 512


def read_folder(
    root: Path,
    blobs: Blobs,
    journal: Journal[Outcome] | None = None,
    format: str = "auto",
    split: str | None = None,
    keep_non_camouflaged: bool = False,
) -> Built:
    files, findings = list_files(root)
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

    jobs = {_job_key(root, entry): entry for entry in sorted(entries, key=lambda entry: entry.name)}
    outcomes, reused = run_in_shards(
        jobs, lambda todo: in_threads(lambda entry: _inspect(root, entry, blobs), todo), journal, "Reading images"
    )
    kept = {entry.image_file: o.sample for entry, o in zip(jobs.values(), outcomes, strict=True) if o.sample}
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
        sum(outcome.sample is not None for outcome in reused),
        {"read": len(kept) + set_aside, "kept": len(kept), "set_aside": set_aside, **counts},
    )


def _recognise(root: Path, files: list[str], format: str) -> Layout:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "images":
        # Whether labels lie beside the images makes no difference, not even to the findings.
        return recognise_images(file for file in files if not file.lower().endswith(LABEL_SUFFIXES))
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


def _job_key(root: Path, entry: Entry) -> str:
    def state(file: str) -> object:
        try:
            status = (root / file).stat()
        except OSError:
            return None
        # The change time moves even when a copying program restores the modification time.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    files = filter(None, (entry.image_file, entry.mask_file))
    return digest(ALGORITHM_VERSION, repr(entry), [state(file) for file in files])


def _inspect(root: Path, entry: Entry, blobs: Blobs) -> Outcome:
    findings = []
    file = entry.image_file
    mask_png = None
    try:
        data = read_source(root / file)
        image = preview_image(data)
        suffixes = FORMAT_SUFFIXES[image.format]
        if not file.lower().endswith(suffixes):
            findings.append(Finding(file, "repaired", "wrong_suffix", f"it is a {image.format} file; read as such"))
        boxes, repairs = fit_boxes(entry.boxes, entry.frame, image)
        findings += [Finding(file, "repaired", *repair) for repair in repairs]
        if entry.mask_file:
            file = entry.mask_file
            mask, repairs = read_mask(read_source(root / file))
            mask, fitted = fit_mask(mask, image, any_aspect=_is_diff_cod(entry, image))
            findings += [Finding(file, "repaired", *repair) for repair in repairs + fitted]
            mask_png = encode_mask(mask)
    except UnreadableImage as error:
        return Outcome(None, (Finding(file, "set_aside", "undecodable", str(error)),))
    except LabelMisfit as error:
        return Outcome(None, (Finding(file, "set_aside", "label_misfit", str(error)),))
    original = entry.name.removesuffix(DIFF_COD_SUFFIX) if _is_diff_cod(entry, image) else None
    sample = Sample(
        name=entry.name,
        image=blobs.add(data),
        suffix=suffixes[0],
        width=image.width,
        height=image.height,
        thumbprint=thumbprint(image.grey),
        mask=blobs.add(mask_png) if mask_png else None,
        boxes=boxes,
        category=cod10k_category(stem_of(entry.image_file)),
        split=entry.split,
        original=original,
    )
    return Outcome(sample, tuple(findings))


def _is_diff_cod(entry: Entry, image: Preview) -> bool:
    return entry.name.endswith(DIFF_COD_SUFFIX) and image.width == image.height == DIFF_COD_SIDE


def _duplicates_across_splits(kept: dict[str, Sample], blobs: Blobs) -> list[Finding]:
    findings = {}
    for split, others in (("validation", ("test", None)), ("train", ("validation", "test", None))):
        seen = [sample for sample in kept.values() if sample.split == split]
        files = [file for file, sample in kept.items() if sample.split in others and seen]
        for position, twin in copies([kept[file] for file in files], seen, blobs).items():
            detail = f"the same photo as {twin.name}, in the {split} split"
            findings[files[position]] = Finding(files[position], "marked", "duplicate_across_splits", detail)
    return list(findings.values())
