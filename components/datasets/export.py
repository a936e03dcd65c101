"""A dataset as whole files that other programs read."""

from pathlib import Path

from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.images import encode_png, open_image, orientation_of
from camoflow.components.datasets.masks import as_grey
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.files import refuse_clashes, write_whole
from camoflow.components.progress import in_threads, track


def export_masks(dataset: Dataset, blobs: Blobs, out: Path) -> None:
    """`images/` and `masks/` under the original stems, and `added/` for what generation put in."""
    refuse_clashes(out, ("images", "masks", "added"), (sample.name for sample in dataset.samples))

    def write(sample: Sample) -> None:
        write_image(sample, blobs, out / "images")
        if sample.mask:
            write_whole(out / "masks" / f"{sample.name}.png", encode_png(as_grey(load_mask(sample, blobs))))
        if sample.edits:
            write_whole(out / "added" / f"{sample.name}.png", encode_png(as_grey(load_added(sample, blobs))))

    list(track(in_threads(write, dataset.samples), "Exporting", len(dataset.samples)))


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
