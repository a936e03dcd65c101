"""What people use without camoflow, written as its own documentation shows."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path

import cv2
from PIL import Image


def score_with_pysodmetrics(maps: Path, masks: Path) -> None:
    import py_sod_metrics as sod

    metrics = [sod.Fmeasure(), sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()]
    for file in sorted(masks.glob("*.png")):
        mask, found = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (file, maps / file.name))
        if found.shape != mask.shape:
            found = cv2.resize(found, mask.shape[::-1])
        for metric in metrics:
            metric.step(pred=found, gt=mask)
    print([metric.get_results() for metric in metrics])


def decode(files: Iterable[Path]) -> None:
    for file in files:
        with Image.open(file) as image:
            image.load()


def decode_and_encode(files: Iterable[Path]) -> None:
    """Each in its own format, at Pillow's defaults, and into memory."""
    for file in files:
        with Image.open(file) as image:
            image.save(io.BytesIO(), image.format)


if __name__ == "__main__":
    score_with_pysodmetrics(*map(Path, sys.argv[1:]))
