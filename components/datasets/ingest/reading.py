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
from camoflow.components.datasets.sample import Finding, Sample
from camoflow.components.imaging.images import FORMAT_SUFFIXES, Preview, UnreadableImage, preview_image, read_source
from camoflow.components.imaging.masks import LabelMisfit, encode_mask, read_mask
from camoflow.components.imaging.video import frames_of, is_video_file
from camoflow.components.support.resumable import Work
from camoflow.components.support.threads import in_threads

DIFF_COD_SIDE = 512


def reader(root: Path, every: float, blobs: Blobs) -> Work[Entry, Outcome]:
    def read(entry: Entry) -> Outcome:
        if is_video_file(entry.image_file):
            return _read_video(root, entry, every, blobs)
        return _read_photo(root, entry, blobs)

    return partial(in_threads, read)


def _read_photo(root: Path, entry: Entry, blobs: Blobs) -> Outcome:
    findings = []
    file = entry.image_file
    mask_png = None
    try:
        data = read_source(root / file)
        image = preview_image(data)
        if not file.lower().endswith(FORMAT_SUFFIXES[image.format]):
            findings.append(Finding(file, "repaired", "wrong_suffix", f"it is a {image.format} file; read as such"))
        boxes, repairs = fit_boxes(entry.boxes, entry.frame, image, entry.drawn_unturned)
        findings += [Finding(file, "marked" if r[0] == BOXES_NOT_TURNED else "repaired", *r) for r in repairs]
        is_diff_cod = entry.name.endswith(DIFF_COD_SUFFIX) and image.width == image.height == DIFF_COD_SIDE
        if entry.mask_file:
            file = entry.mask_file
            mask, repairs = read_mask(read_source(root / file))
            mask, fitted = fit_mask(mask, image, any_aspect=is_diff_cod)
            findings += [Finding(file, "repaired", *repair) for repair in repairs + fitted]
            mask_png = encode_mask(mask)
    except UnreadableImage as error:
        return Outcome(None, (Finding(file, "set_aside", "undecodable", str(error)),))
    except LabelMisfit as error:
        return Outcome(None, (Finding(file, "set_aside", "label_misfit", str(error)),))
    sample = replace(
        _kept(entry, data, image, blobs),
        mask=blobs.add(mask_png) if mask_png else None,
        boxes=boxes,
        category=cod10k_category(stem_of(entry.image_file)),
        original=entry.name.removesuffix(DIFF_COD_SUFFIX) if is_diff_cod else None,
    )
    return Outcome(sample, tuple(findings))


def _read_video(root: Path, entry: Entry, every: float, blobs: Blobs) -> Outcome:
    frames = []
    try:
        for name, data in frames_of(root / entry.image_file, entry.name, every):
            frames.append(_kept(replace(entry, name=name), data, preview_image(data), blobs))
    except UnreadableImage as error:
        return Outcome(None, (Finding(entry.image_file, "set_aside", "undecodable", str(error)),), frames=tuple(frames))
    return Outcome(None, frames=tuple(frames))


def _kept(entry: Entry, data: bytes, image: Preview, blobs: Blobs) -> Sample:
    suffix = FORMAT_SUFFIXES[image.format][0]
    return Sample(
        entry.name, blobs.add(data), suffix, image.width, image.height, thumbprint(image.grey), split=entry.split
    )
