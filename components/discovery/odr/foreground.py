"""ODR's suspected foreground discovery: how salient each token is, by the paper's cut or by what was pasted.

Tensor names end in their dimensions: b is images, n is tokens and c is channels.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.imaging.shapes import Box, Rectangle


def cut_saliency(features_bnc: Tensor) -> Tensor:
    """The normalised cut's vector, stretched from 0 to 1 in each image."""
    with torch.autocast(features_bnc.device.type, enabled=False):
        cut_bn = fiedler_vectors(token_graph(features_bnc))
    lowest, highest = cut_bn.aminmax(dim=1, keepdim=True)
    return (cut_bn - lowest) / (highest - lowest).clamp(min=1e-12)


class PastedSaliency(nn.Module):
    """Where a token lies between the mean token of the background, at 0, and that of the pasted objects, at 1.

    Means, because a trained classifier fits the marks of pasting, and does no better on real photos.
    """

    background_c: Tensor
    direction_c: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("background_c", torch.zeros(width))
        self.register_buffer("direction_c", torch.zeros(width))

    def forward(self, tokens_bnc: Tensor) -> Tensor:
        return ((tokens_bnc - self.background_c) * self.direction_c).sum(-1).clamp(min=0)

    def measure(self, images: Iterable[tuple[Tensor, Tensor]]) -> None:
        """From each image's tokens (n × c), and the share of each token that objects cover (n)."""
        sums_c = torch.zeros(3, len(self.direction_c), dtype=torch.float64)
        token_count = object_count = 0.0
        for tokens_nc, covered_n in images:
            tokens_nc = tokens_nc.cpu().double()
            sums_c += torch.stack([covered_n.double() @ tokens_nc, tokens_nc.sum(0), tokens_nc.square().sum(0)])
            token_count += len(tokens_nc)
            object_count += float(covered_n.sum())
        object_sum_c, sum_c, square_sum_c = sums_c
        background_c = (sum_c - object_sum_c) / max(token_count - object_count, 1)
        difference_c = object_sum_c / object_count - background_c
        variance_c = square_sum_c / token_count - (sum_c / token_count).square()
        direction_c = difference_c / variance_c.clamp(min=1e-12)
        self.background_c.copy_(background_c)
        self.direction_c.copy_(direction_c / (direction_c @ difference_c).clamp(min=1e-12))


def covered_shares(boxes: Sequence[Box], place: Rectangle, grid: int) -> Tensor:
    """For each of the grid × grid tokens of a tile at `place`, the share of it that lies in a box."""
    left, top, right, bottom = place
    column_edges = np.linspace(left, right, grid + 1)
    row_edges = np.linspace(top, bottom, grid + 1)
    covered = np.zeros((grid, grid))
    for box in boxes:
        box_left, box_top, box_right, box_bottom = box.xyxy
        of_columns = np.diff(column_edges.clip(box_left, box_right)) / np.diff(column_edges)
        of_rows = np.diff(row_edges.clip(box_top, box_bottom)) / np.diff(row_edges)
        covered = np.maximum(covered, np.outer(of_rows, of_columns))
    return torch.from_numpy(covered).flatten()
