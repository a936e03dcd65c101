"""Our normalised cut beside SciPy's dense solver, on real images' graphs. Both must give TokenCut the same box."""

import argparse
from collections.abc import Iterator
from itertools import islice
from time import perf_counter

import torch

from benchmarks.inputs import Inputs
from benchmarks.peers import dense_cut
from benchmarks.timing import Cost, Row, time_call, wait_for_gpu
from camoflow.components.discovery.baselines.seed_methods import split_at_mean
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.patch_boxes import component_at
from camoflow.components.imaging.images import decode_image, resize
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle
from camoflow.components.nn.vit import FrozenVit
from camoflow.components.survey.photos import survey_at

SIDE = 480
GRID = (30, 30)  # of 16-pixel patches
MIN_AGREEMENT = 0.99


def cut(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """One graph at a time, on the CPU."""
    return _compare(inputs, options.vit, device="cpu", batch_size=1)


def batched_cut(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """Many graphs at a time, on the GPU. Of the GPU's rows, only this one needs SciPy, which is its peer."""
    return _compare(inputs, options.vit, device=options.device, batch_size=64)


def _compare(inputs: Inputs, vit: str, *, device: str, batch_size: int) -> Iterator[Row]:
    graphs = _token_graphs(inputs, FrozenVit(vit), torch.device(device))
    our_vectors = []

    def solve_all() -> None:
        our_vectors.clear()
        for batch in graphs.split(batch_size):
            our_vectors.extend(fiedler_vectors(batch))
            wait_for_gpu()

    our_seconds = time_call(solve_all, repeats=3)

    peer_seconds = 0.0
    same_boxes = 0
    for graph, our_vector in zip(graphs.cpu(), our_vectors, strict=True):
        weights = graph.double().numpy()
        start = perf_counter()
        peer_vector = dense_cut(weights)
        peer_seconds += perf_counter() - start
        if _box(our_vector.cpu()) == _box(torch.from_numpy(peer_vector)):
            same_boxes += 1

    count = len(graphs)
    title = f"Normalised cut, 900 tokens, {device}, {batch_size} at a time; the same box on {same_boxes} of {count}"
    yield Row(title, Cost(our_seconds / count), peer_seconds / count)
    if same_boxes < MIN_AGREEMENT * count:
        raise SystemExit("The cuts disagree.")


def _token_graphs(inputs: Inputs, vit: FrozenVit, device: torch.device) -> torch.Tensor:
    """Photos × tokens × tokens."""
    count = max(4, round(128 * inputs.scale))
    graphs = []
    for photo in islice(survey_at(inputs.photos), count):
        image = resize(decode_image(photo.read()), SIDE, SIDE)
        keys = vit.last_blocks([image], SIDE, device)[0].keys.flatten(1)
        graphs.append(token_graph(keys[None]))
    return torch.cat(graphs)


def _box(eigenvector: torch.Tensor) -> Rectangle | None:
    """The box that TokenCut makes of it."""
    foreground, seed_patch = split_at_mean(eigenvector)
    area = component_at(foreground.numpy().reshape(GRID), seed_patch)
    return None if area is None else bounding_box(area)
