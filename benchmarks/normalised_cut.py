"""TokenCut's box from our normalised cut and from SciPy's dense solver, on real images, with the time of each.

python -m benchmarks.normalised_cut FOLDER... [--side 480]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import scipy.linalg
import torch

from camoflow.components.datasets.images import decode_image
from camoflow.components.datasets.masks import bounding_box
from camoflow.components.devices import choose_device
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.patch_boxes import component_at
from camoflow.components.discovery.seed_methods import split_at_mean
from camoflow.components.discovery.vit import DINO_S16, FrozenVit
from camoflow.components.rectangles import Rectangle
from camoflow.components.survey import survey_at


def box_of(eigenvector: torch.Tensor, grid: tuple[int, int]) -> Rectangle | None:
    side, seed = split_at_mean(eigenvector)
    area = component_at(side.numpy().reshape(grid), seed)
    return None if area is None else bounding_box(area)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--side", type=int, default=480)
    options = parser.parse_args()
    vit, device = FrozenVit(DINO_S16), choose_device()
    same, seconds = [], np.zeros(2)
    for photo in (photo for folder in options.folders for photo in survey_at(folder)):
        block = vit.last_block(decode_image(photo.read()), options.side, device)
        graph = token_graph(block.keys.flatten(1)[None])
        weights = graph[0].double().cpu().numpy()
        degrees = np.diag(weights.sum(1))
        times = [time.perf_counter()]
        ours = fiedler_vectors(graph)[0].cpu()
        times.append(time.perf_counter())
        dense = scipy.linalg.eigh(degrees - weights, degrees, subset_by_index=(1, 1))[1][:, 0]
        seconds += np.diff([*times, time.perf_counter()])
        same.append(box_of(ours, block.grid) == box_of(torch.from_numpy(dense), block.grid))
    ours_ms, dense_ms = 1000 * seconds / len(same)
    print(f"The same box on {sum(same)} of {len(same)} images; {ours_ms:.1f} ms against SciPy's {dense_ms:.1f} ms.")
    sys.exit(bool(np.mean(same) < 0.99))


if __name__ == "__main__":
    main()
