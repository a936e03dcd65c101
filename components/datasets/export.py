"""A dataset as whole files that other programs read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.formats.descriptions import VALIDATION_BY_HASH
from camoflow.components.datasets.formats.yolo import as_yolo
from camoflow.components.datasets.names import split_of
from camoflow.components.datasets.sample import Classes, Dataset, Finding, Sample
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.imaging.images import encode_png, is_deep_colour, open_image, orientation_of
from camoflow.components.imaging.masks import as_grey
from camoflow.components.support.files import write_whole
from camoflow.components.support.output_folder import whole_output
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads

_LISTS = {"train": "train.txt", "validation": "val.txt", "test": "test.txt"}
_CHOOSE_ONE = "ingest one split or folder to keep them"


def export_dataset(dataset: Dataset, blobs: Blobs, out: Path, format: str) -> list[Finding]:
    """Write `dataset` to the folder `out` in one of `FORMATS`, and give what that format could not hold."""
    write, entries = FORMATS[format]
    with whole_output(out, entries, (sample.name for sample in dataset.samples)) as folder:
        return write(dataset, blobs, folder)


def export_masks(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/` and `masks/` under the original stems, and `added/` for what generation put in."""

    def write(sample: Sample) -> str:
        if sample.mask:
            write_whole(out / "masks" / f"{sample.name}.png", encode_png(as_grey(load_mask(sample, blobs))))
        if sample.edits:
            write_whole(out / "added" / f"{sample.name}.png", encode_png(as_grey(load_added(sample, blobs))))
        return write_image(sample, blobs, out / "images")

    files = list(track(in_threads(write, dataset.samples), "Exporting", len(dataset.samples)))
    _keep_splits(dataset.samples, files, out)
    detail = "its undecided pixels were written as background"
    return [Finding(sample.name, "marked", "void_lost", detail) for sample in dataset.samples if sample.void]


def export_coco(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/` and `annotations.json`, with the source's ids, and with polygons and run lengths as they came."""
    return write_coco_labels(dataset, _write_images(dataset, blobs, out), out)


def write_coco_labels(dataset: Dataset, files: Sequence[str], out: Path) -> list[Finding]:
    """All of `export_coco` but the images. `files` holds each sample's path below `images/`."""
    classes, class_findings = _classes(dataset, "annotations.json")
    ids, id_findings = _image_ids(dataset)
    images = [
        CocoImage(file_name=file, width=sample.width, height=sample.height, boxes=sample.boxes, id=image_id)
        for sample, file, image_id in zip(dataset.samples, files, ids, strict=True)
    ]
    write_whole(out / "annotations.json", as_coco(images, classes))
    _keep_splits(dataset.samples, files, out)
    return class_findings + id_findings


def export_yolo(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/`, `labels/`, a list of each split's images, and `data.yaml` with the classes in the source's order."""
    return write_yolo_labels(dataset, _write_images(dataset, blobs, out), out)


def write_yolo_labels(dataset: Dataset, files: Sequence[str], out: Path) -> list[Finding]:
    """All of `export_yolo` but the images. `files` holds each sample's path below `images/`."""
    classes, findings = _classes(dataset, "data.yaml")
    names = [name for _, name in classes]
    for sample in dataset.samples:
        write_whole(out / "labels" / f"{sample.name}.txt", as_yolo(sample, names).encode())
        if any(box.polygons or box.rle or box.crowd for box in sample.boxes):
            detail = "YOLO boxes hold no outlines, crowd or difficult flags; export as coco to keep them"
            findings.append(Finding(sample.name, "marked", "shape_lost", detail))

    # Ultralytics cannot train without validation data, so a source with none gets the split that camoflow would use.
    is_by_hash = not any(sample.split == "validation" for sample in dataset.samples)
    lists = _write_lists(_split_by_hash(dataset) if is_by_hash else dataset.samples, files, out)
    description: dict[str, object] = {
        "train": lists.get("train"),
        "val": lists.get("validation") or lists.get("train") or lists.get("test"),
        "test": lists.get("test"),
        "names": dict(enumerate(names)),
    }
    if "train" in lists and "validation" not in lists:
        findings.append(Finding("data.yaml", "marked", "no_validation", "too few photos to split; `val` is `train`"))
    if is_by_hash:
        description[VALIDATION_BY_HASH] = True
    write_whole(out / "data.yaml", yaml.safe_dump(description, sort_keys=False).encode())
    return findings


# Each format's writer, and what that may put in its folder.
FORMATS = {
    "masks": (export_masks, ("images", "masks", "added", *_LISTS.values())),
    "coco": (export_coco, ("images", "annotations.json", *_LISTS.values())),
    "yolo": (export_yolo, ("images", "labels", "data.yaml", *_LISTS.values())),
}


def _classes(dataset: Dataset, file: str) -> tuple[Classes, list[Finding]]:
    """The source's classes. If it numbered none, or its files disagree, they count from 1 in alphabetical order."""
    classes = dataset.numbering.classes
    names = {name for _, name in classes}
    has_clashing_ids = len(dict(classes)) < len(classes)
    if has_clashing_ids or not names.issuperset(dataset.labels):
        renumbered = tuple(enumerate(sorted(names.union(dataset.labels)), start=1))
        detail = f"the source's files number the classes differently, so they were numbered anew; {_CHOOSE_ONE}"
        return renumbered, [Finding(file, "marked", "ids_changed", detail)] if classes else []
    uses = Counter(name for _, name in classes)
    merged = [name for name in dataset.labels if uses[name] > 1]
    detail = f"the source has several ids for {', '.join(merged)}; the first of each is used"
    return classes, [Finding(file, "marked", "ids_changed", detail)] if merged else []


def _image_ids(dataset: Dataset) -> tuple[Sequence[int | str | None], list[Finding]]:
    """None for each image if the source's ids cannot be kept."""
    ids = [dataset.numbering.images.get(sample.name) for sample in dataset.samples]
    if None not in ids and len(set(ids)) == len(ids):
        return ids, []
    detail = f"the source does not give each image an id of its own, so they were numbered anew; {_CHOOSE_ONE}"
    findings = [Finding("annotations.json", "marked", "ids_changed", detail)] if dataset.numbering.images else []
    return [None] * len(ids), findings


def _split_by_hash(dataset: Dataset) -> list[Sample]:
    usable = dataset.for_training().samples
    flags = zip(usable, validation_flags(usable), strict=True)
    is_held_out = {sample.name: held_out for sample, held_out in flags}
    samples = []
    for sample in dataset.samples:
        if sample.name in is_held_out:
            sample = replace(sample, split="validation" if is_held_out[sample.name] else "train")
        samples.append(sample)
    return samples


def _keep_splits(samples: Sequence[Sample], files: Sequence[str], out: Path) -> None:
    """Where the folders do not show the splits, lists must, or the test images would train."""
    if any(sample.split != split_of(sample.name) for sample in samples):
        _write_lists(samples, files, out)


def _write_lists(samples: Sequence[Sample], files: Sequence[str], out: Path) -> dict[str, str]:
    """Returns the name of the list for each split that has one."""
    written = {}
    for split, name in _LISTS.items():
        lines = [f"./images/{file}\n" for sample, file in zip(samples, files, strict=True) if sample.split == split]
        if lines:
            write_whole(out / name, "".join(lines).encode())
            written[split] = name
    return written


def _write_images(dataset: Dataset, blobs: Blobs, out: Path) -> list[str]:
    written = in_threads(lambda sample: write_image(sample, blobs, out / "images"), dataset.samples)
    return list(track(written, "Exporting", len(dataset.samples)))


def write_image(sample: Sample, blobs: Blobs, folder: Path) -> str:
    """Returns the path below `folder`."""
    data, suffix = whole_file(sample, blobs)
    write_whole(folder / f"{sample.name}{suffix}", data)
    return f"{sample.name}{suffix}"


def whole_file(sample: Sample, blobs: Blobs) -> tuple[bytes, str]:
    """The photo's own file and suffix; or a PNG, if it was edited or if some readers would decode it differently."""
    if not sample.edits and sample.suffix in (".jpg", ".png"):
        data = blobs.read(sample.image)
        with open_image(data) as image:
            if image.mode in ("RGB", "L") and not is_deep_colour(image) and orientation_of(image) == 1:
                return data, sample.suffix
    return encode_png(load_image(sample, blobs)), ".png"
