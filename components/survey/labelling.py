"""A survey's photos with their kept boxes, as a dataset that a labelling tool opens."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.export import write_coco_labels, write_image, write_yolo_labels
from camoflow.components.datasets.ingest.reading import sample_of_photo
from camoflow.components.datasets.names import split_of
from camoflow.components.datasets.sample import Dataset, Numbering, Sample
from camoflow.components.errors import unknown
from camoflow.components.imaging.images import preview_image
from camoflow.components.imaging.shapes import Box

_LABEL_WRITERS = {"coco": write_coco_labels, "yolo": write_yolo_labels}


def check_format(format: str) -> None:
    if format not in _LABEL_WRITERS:
        raise unknown("label format", format, _LABEL_WRITERS)


class LabellingFolder:
    """Laid out as `export` does it. Photos are written as they come, because a survey may not fit in memory."""

    def __init__(self, folder: Path, format: str, labels: Sequence[str]) -> None:
        self._folder = folder
        self._write_labels = _LABEL_WRITERS[format]
        self._numbering = Numbering(classes=tuple(enumerate(labels, start=1)))
        self._written: dict[str, Sample] = {}  # by the file's path below `images/`

    def add(self, name: str, data: bytes, boxes: Sequence[Box]) -> None:
        """Write the photo whose file holds `data`, and note its kept boxes. Several threads may do so at once."""
        blobs = MemoryBlobs()
        sample = sample_of_photo(name, split_of(name), data, preview_image(data), blobs)
        file = write_image(sample, blobs, self._folder / "images")
        self._written[file] = replace(sample, boxes=tuple(replace(box, score=None) for box in boxes if box.kept))

    def finish(self) -> None:
        """Write the label files."""
        files = sorted(self._written)
        dataset = Dataset("boxes", tuple(self._written[file] for file in files), numbering=self._numbering)
        self._write_labels(dataset, files, self._folder)
