"""One entry of a folder becomes a sample: decoded once, repaired if need be, and kept."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.built import Outcome
from camoflow.components.datasets.duplicates import thumbprint
from camoflow.components.datasets.ingest.fitting import BOXES_NOT_TURNED, fit_boxes, fit_mask
from camoflow.components.datasets.ingest.layout import Entry
from camoflow.components.datasets.ingest.pairing import DIFF_COD_SUFFIX
from camoflow.components.datasets.names import cod10k_category, stem_of
from camoflow.components.datasets.plausibility import doubts_about_boxes, doubts_about_image, doubts_about_mask
from camoflow.components.datasets.sample import Finding, Sample, Split
from camoflow.components.imaging.images import FORMAT_SUFFIXES, Preview, UnreadableImage, preview_image, read_source
from camoflow.components.imaging.masks import LabelMisfit, encode_mask, read_mask
from camoflow.components.imaging.video import HDR, frames_of, is_video_file
from camoflow.components.support.resumable import Work
from camoflow.components.support.threads import in_threads

DIFF_COD_SIDE = 512


def reader(root: Path, every: float, blobs: Blobs) -> Work[Entry, Outcome]:
    """Reads entries of the folder `root` into `blobs`, taking a video's frames `every` seconds apart."""

    def read(entry: Entry) -> Outcome:
        if is_video_file(entry.image_file):
            return _read_video(root, entry, every, blobs)
        return _read_photo(root, entry, blobs)

    return partial(in_threads, read)


def _read_photo(root: Path, entry: Entry, blobs: Blobs) -> Outcome:
    file = entry.image_file  # the one that a fault is in
    mask = None
    try:
        data = read_source(root / file)
        image = preview_image(data)
        boxes, repairs = fit_boxes(entry.boxes, entry.frame, image, entry.drawn_unturned)
        findings = _image_findings(file, image) + doubts_about_boxes(file, boxes)
        for fault, detail in repairs:
            findings.append(Finding(file, "marked" if fault == BOXES_NOT_TURNED else "repaired", fault, detail))
        is_diff_cod = entry.name.endswith(DIFF_COD_SUFFIX) and image.width == image.height == DIFF_COD_SIDE
        if entry.mask_file:
            file = entry.mask_file
            mask = fit_mask(read_mask(read_source(root / file)), image, any_aspect=is_diff_cod)
            findings += [Finding(file, "repaired", fault, detail) for fault, detail in mask.repairs]
            findings += doubts_about_mask(file, mask.object)
    except UnreadableImage as error:
        return Outcome(None, (Finding(file, "set_aside", "undecodable", str(error)),))
    except LabelMisfit as error:
        return Outcome(None, (Finding(file, "set_aside", "label_misfit", str(error)),))
    sample = replace(
        sample_of_photo(entry.name, entry.split, data, image, blobs),
        mask=blobs.add(encode_mask(mask.object)) if mask else None,
        void=blobs.add(encode_mask(mask.void)) if mask and mask.void is not None else None,
        boxes=boxes,
        category=cod10k_category(stem_of(entry.image_file)),
        original=entry.name.removesuffix(DIFF_COD_SUFFIX) if is_diff_cod else None,
    )
    return Outcome(sample, tuple(findings))


def _image_findings(file: str, image: Preview) -> list[Finding]:
    findings = doubts_about_image(file, image.grey)
    if not file.lower().endswith(FORMAT_SUFFIXES[image.format]):
        findings.append(Finding(file, "repaired", "wrong_suffix", f"it is a {image.format} file; read as such"))
    if image.stretched_from:
        low, high = image.stretched_from
        detail = f"its values run only from {low:g} to {high:g}; that range was stretched from black to white"
        findings.append(Finding(file, "repaired", "pixel_range", detail))
    return findings


def _read_video(root: Path, entry: Entry, every: float, blobs: Blobs) -> Outcome:
    file = entry.image_file
    frames = []
    findings = []
    notes: dict[str, str] = {}
    try:
        for name, data in frames_of(root / file, entry.name, every, notes):
            frames.append(sample_of_photo(name, entry.split, data, preview_image(data), blobs))
    except UnreadableImage as error:
        findings.append(Finding(file, "set_aside", "undecodable", str(error)))
    for fault, detail in notes.items():
        findings.append(Finding(file, "repaired" if fault == HDR else "marked", fault, detail))
    return Outcome(None, tuple(findings), frames=tuple(frames))


def sample_of_photo(name: str, split: Split | None, data: bytes, image: Preview, blobs: Blobs) -> Sample:
    """A sample without labels, whose file holds `data` and is kept in `blobs`."""
    return Sample(
        name=name,
        image=blobs.add(data),
        suffix=FORMAT_SUFFIXES[image.format][0],
        width=image.width,
        height=image.height,
        thumbprint=thumbprint(image.grey),
        split=split,
    )
