"""What people use without camoflow, each as its own documentation shows it.

python -m benchmarks.peers score MAPS MASKS
python -m benchmarks.peers predict CHECKPOINT IMAGES OUT
"""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image


def score(maps: Path, masks: Path) -> None:
    """Print the five usual metrics, from PySODMetrics."""
    import py_sod_metrics as sod

    metrics = [sod.Fmeasure(), sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()]
    for file in sorted(masks.glob("*.png")):
        mask = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        predicted = cv2.imread(str(maps / file.name), cv2.IMREAD_GRAYSCALE)
        if predicted.shape != mask.shape:
            height, width = mask.shape
            predicted = cv2.resize(predicted, (width, height))
        for metric in metrics:
            metric.step(pred=predicted, gt=mask)
    print([metric.get_results() for metric in metrics])


def decode(files: Iterable[Path]) -> None:
    """Decode each file with Pillow, and keep nothing."""
    for file in files:
        with Image.open(file) as image:
            image.load()


def decode_and_encode(files: Iterable[Any], size: tuple[int, int] | None = None) -> None:
    """Each in its own format, at Pillow's defaults, and into memory. With `size`, only so much of it is encoded."""
    for file in files:
        with Image.open(file) as image:
            part = image.crop((0, 0, *size)) if size else image
            part.save(io.BytesIO(), format=image.format)


def dense_cut(weights: Any) -> Any:
    """The eigenvector of a graph's normalised cut, from SciPy's dense solver."""
    import scipy.linalg

    degrees = np.diag(weights.sum(1))
    laplacian = degrees - weights
    _, second_smallest = scipy.linalg.eigh(laplacian, degrees, subset_by_index=(1, 1))
    return second_smallest[:, 0]


def predict(checkpoint: Path, images: Path, out: Path) -> None:
    """The same network in eager float32, one image at a time. It writes only the maps."""
    import torch

    from camoflow.components.checkpoint import load_checkpoint

    model: Any = load_checkpoint(checkpoint, torch.device("cpu"))
    network = model.to(memory_format=torch.contiguous_format).as_plain_network().eval()
    side = model.input_side
    for file in sorted(images.iterdir()):
        image = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)
        pixels = torch.from_numpy(cv2.resize(image, (side, side))).permute(2, 0, 1).contiguous()
        with torch.no_grad():
            probabilities = network(pixels[None])[0, 0].numpy()
        height, width = image.shape[:2]
        full_size = cv2.resize(probabilities, (width, height))
        cv2.imwrite(str(out / f"{file.stem}.png"), (full_size * 255).astype(np.uint8))


if __name__ == "__main__":
    peer = {"score": score, "predict": predict}[sys.argv[1]]
    paths = [Path(argument) for argument in sys.argv[2:]]
    peer(*paths)
