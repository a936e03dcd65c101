"""Our normalised cut beside SciPy's dense solver, on real images' graphs. Both must give TokenCut the same box."""

import argparse
from collections.abc import Iterator
from itertools import islice

import torch

from benchmarks.inputs import Inputs
from benchmarks.peers import dense_cut
from benchmarks.timing import Cost, Row, finished, time_call
from camoflow.components.discovery.baselines.seed_methods import split_at_mean
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.patch_boxes import component_at
from camoflow.components.imaging.images import decode_image, resize
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle
from camoflow.components.nn.vit import FrozenVit
from camoflow.components.survey.photos import survey_at

SIDE, GRID = 480, (30, 30)
MIN_AGREEMENT = 0.99


def cut(inputs: Inputs, options: argparse.Namespace, device: str = "cpu", batch_size: int = 1) -> Iterator[Row]:
    vit, where = FrozenVit(options.vit), torch.device(device)
    photos = islice(survey_at(inputs.photos), max(4, round(128 * inputs.scale)))
    images = (resize(decode_image(photo.read()), SIDE, SIDE) for photo in photos)
    graphs = torch.cat([token_graph(vit.last_block(image, SIDE, where).keys.flatten(1)[None]) for image in images])
    ours, theirs = [], []

    def solve() -> None:
        ours[:] = [vector for batch in graphs.split(batch_size) for vector in finished(fiedler_vectors(batch))]

    seconds, peer = time_call(solve, 3), 0.0
    for weights in graphs.cpu():
        peer += time_call(lambda w=weights.double().numpy(): theirs.append(dense_cut(w)))  # noqa: B008
    same = sum(_box(one.cpu()) == _box(torch.from_numpy(other)) for one, other in zip(ours, theirs, strict=True))
    title = f"Normalised cut, 900 tokens, {device}, {batch_size} at a time; the same box on {same} of {len(graphs)}"
    yield Row(title, Cost(seconds / len(graphs)), peer / len(graphs))
    if same < MIN_AGREEMENT * len(graphs):
        raise SystemExit("The cuts disagree.")


def _box(eigenvector: torch.Tensor) -> Rectangle | None:
    side, seed = split_at_mean(eigenvector)
    area = component_at(side.numpy().reshape(GRID), seed)
    return None if area is None else bounding_box(area)
