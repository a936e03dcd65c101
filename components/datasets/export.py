"""A dataset as whole files that other programs read."""

from pathlib import Path

from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.formats.yolo import as_yolo, yolo_description
from camoflow.components.datasets.sample import Dataset, Finding, Sample
from camoflow.components.imaging.images import encode_png, open_image, orientation_of
from camoflow.components.imaging.masks import as_grey
from camoflow.components.support.files import write_whole
from camoflow.components.support.output_folder import whole_output
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads


def export_dataset(dataset: Dataset, blobs: Blobs, out: Path, format: str) -> list[Finding]:
    """Write `dataset` to the folder `out` in one of `FORMATS`, and give what that format could not hold."""
    write, entries = FORMATS[format]
    with whole_output(out, entries, (sample.name for sample in dataset.samples)) as folder:
        return write(dataset, blobs, folder)


def export_masks(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/` and `masks/` under the original stems, and `added/` for what generation put in."""

    def write(sample: Sample) -> None:
        write_image(sample, blobs, out / "images")
        if sample.mask:
            write_whole(out / "masks" / f"{sample.name}.png", encode_png(as_grey(load_mask(sample, blobs))))
        if sample.edits:
            write_whole(out / "added" / f"{sample.name}.png", encode_png(as_grey(load_added(sample, blobs))))

    list(track(in_threads(write, dataset.samples), "Exporting", len(dataset.samples)))
    return []


def export_coco(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/` and `annotations.json`, with polygons and run lengths as they came."""
    files = _write_images(dataset, blobs, out)
    images = [CocoImage(file, s.width, s.height, s.boxes) for file, s in zip(files, dataset.samples, strict=True)]
    write_whole(out / "annotations.json", as_coco(images))
    return []


def export_yolo(dataset: Dataset, blobs: Blobs, out: Path) -> list[Finding]:
    """`images/`, `labels/` and `data.yaml`."""
    _write_images(dataset, blobs, out)
    labels = dataset.labels
    for sample in dataset.samples:
        write_whole(out / "labels" / f"{sample.name}.txt", as_yolo(sample, labels).encode())
    write_whole(out / "data.yaml", yolo_description(dataset).encode())
    shaped = [s.name for s in dataset.samples if any(box.polygons or box.rle or box.crowd for box in s.boxes)]
    detail = "YOLO boxes hold no outlines or crowd flags; export as coco to keep them"
    return [Finding(name, "marked", "shape_lost", detail) for name in shaped]


# Each format's writer, and what that puts in its folder.
FORMATS = {
    "masks": (export_masks, ("images", "masks", "added")),
    "coco": (export_coco, ("images", "annotations.json")),
    "yolo": (export_yolo, ("images", "labels", "data.yaml")),
}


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
            if image.mode in ("RGB", "L") and orientation_of(image) == 1:
                return data, sample.suffix
    return encode_png(load_image(sample, blobs)), ".png"
