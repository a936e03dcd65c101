"""A small network that looks at a box enlarged, moves its edges onto the object, and says whether there is one.

The centre head sees an object as one to ten patches. Here every object spans about five, whatever its size.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn_relu
from camoflow.components.devices import mixed_precision
from camoflow.components.dino import PATCH, FrozenDino, dino_width, patch_grid
from camoflow.components.discovery.centres import giou_loss
from camoflow.components.discovery.detector import corner_limits
from camoflow.components.discovery.exemplar.crops import squashed_crop
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.support.threads import batches

_DEPTHS = (0.25, 0.5, 0.75, 1.0)  # the early layers know best where an edge is
_VIEW_PATCHES = 8
_VIEW_SIDE = _VIEW_PATCHES * PATCH
_CONTEXT = 1.7  # how much larger than its box a view is
_MIN_BOX_SIDE = 4  # in pixels
_VIEWS_AT_ONCE = 72
_EDGE_BINS = 2 * _VIEW_PATCHES
_ORIGINAL_BOX_WEIGHT = 0.5  # in the mean of boxes, where that of each pass counts 1
_EDGE_LOSS_WEIGHT = 2
_PRESENCE_LOSS_WEIGHT = 0.5


class Refiner(nn.Module):
    """Works on frozen features of `backbone`, at `width` channels.

    A *view* is a box with its surroundings, squashed to a square. *Edges* are a box's corners as shares of its view.
    """

    def __init__(self, backbone: str, width: int = 96) -> None:
        super().__init__()
        self.dino = FrozenDino(backbone, _DEPTHS)
        channels = dino_width(backbone) * len(_DEPTHS)
        self.project = nn.Sequential(nn.Dropout2d(0.2), conv_bn_relu(channels, width, kernel=1))
        self.position = nn.Parameter(torch.zeros(1, width, _VIEW_PATCHES, _VIEW_PATCHES))
        self.context = nn.ModuleList(conv_bn_relu(width, width, dilation=dilation) for dilation in (1, 2))
        self.edge_maps = nn.Sequential(
            nn.Conv2d(width, 64, kernel_size=1),
            nn.PixelShuffle(2),
            nn.ReLU(),
            nn.Conv2d(16, 4, kernel_size=3, padding=1),
        )
        self.presence = nn.Linear(width, 1)

    def forward(self, features_bchw: Tensor) -> tuple[Tensor, Tensor]:
        """For each view, its object's edges, and the logit that it shows a wanted object at all."""
        hidden = self.project(features_bchw) + self.position
        for block in self.context:
            hidden = hidden + block(hidden)

        # Each edge has a map. Summed along the edge, that is a distribution over where the edge lies.
        left, top, right, bottom = self.edge_maps(hidden).float().unbind(1)
        profiles = torch.stack([left.logsumexp(1), top.logsumexp(2), right.logsumexp(1), bottom.logsumexp(2)], dim=1)
        places = torch.linspace(-0.05, 1.05, _EDGE_BINS, device=profiles.device)
        edges = (profiles.softmax(-1) * places).sum(-1)

        middle = hidden[..., 2:-2, 2:-2].mean(dim=(2, 3))
        return edges, self.presence(middle)[:, 0].float()

    def encode(self, views: Sequence[Pixels]) -> Tensor:
        """Views × channels × rows × columns."""
        return patch_grid(self.dino.tokens(views, self.position.device), _VIEW_SIDE, _VIEW_SIDE)

    @torch.no_grad()
    def refine(self, image: Pixels, xyxy: Floats, passes: int) -> tuple[Floats, Floats]:
        """Better corners for these boxes, and for each the probability that it holds a wanted object.

        Each pass starts from the boxes of the one before. Every second one sees them mirrored, so that errors cancel.
        """
        if not len(xyxy):
            return xyxy, np.zeros(0)
        all_xyxy, presences = [xyxy], []
        for number in range(passes):
            refined, presence = self._one_pass(image, all_xyxy[-1], mirrored=number % 2 == 1)
            all_xyxy.append(refined)
            presences.append(presence)
        mean_xyxy = np.average(all_xyxy, axis=0, weights=[_ORIGINAL_BOX_WEIGHT] + [1] * passes)
        return mean_xyxy, np.mean(presences, axis=0)

    def _one_pass(self, image: Pixels, xyxy: Floats, *, mirrored: bool) -> tuple[Floats, Floats]:
        regions = view_regions(xyxy)
        views = (cut_view(image, region) for region in regions)
        answers = []
        for batch in batches((cv2.flip(view, 1) if mirrored else view for view in views), _VIEWS_AT_ONCE):
            features_bchw = self.encode(batch)
            with mixed_precision(features_bchw.device):
                answers.append(self(features_bchw))
        edges = torch.cat([edges for edges, _ in answers]).cpu().numpy()
        presence = torch.cat([logits for _, logits in answers]).sigmoid().cpu().numpy()
        if mirrored:
            edges[:, [0, 2]] = 1 - edges[:, [2, 0]]

        origins, sizes = _origins_and_sizes(regions)
        refined = (origins + edges * sizes).clip(0, corner_limits(image))
        refined[:, 2:] = np.maximum(refined[:, 2:], refined[:, :2])
        return refined, presence


def refiner_loss(edges: Tensor, logits: Tensor, *, true_edges: Tensor, is_object: Tensor, has_edges: Tensor) -> Tensor:
    """The loss of a batch of the refiner's answers. Only views that `has_edges` marks teach where edges lie."""
    found, true = edges[has_edges], true_edges[has_edges]
    edge_losses = giou_loss(found, true) + _EDGE_LOSS_WEIGHT * (found - true).abs().sum(1)
    presence_loss = F.binary_cross_entropy_with_logits(logits, is_object.float())
    return edge_losses.sum() / has_edges.sum().clamp(min=1) + _PRESENCE_LOSS_WEIGHT * presence_loss


def view_regions(xyxy: Floats) -> Floats:
    """The corners of each box's view. Its sides are whole pixels, and neither is over twice the other."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    sizes = np.maximum(xyxy[:, 2:] - xyxy[:, :2], _MIN_BOX_SIDE)
    sizes = (np.maximum(sizes, sizes.max(axis=1, keepdims=True) / 2) * _CONTEXT).round()
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def cut_view(image: Pixels, region: Floats) -> Pixels:
    """One of `view_regions` as a view."""
    return squashed_crop(image, region, side=_VIEW_SIDE)


def edges_within(regions: Floats, xyxy: Floats) -> Floats:
    """Each box's corners as shares of its region, cut to it."""
    origins, sizes = _origins_and_sizes(regions)
    return np.asarray(((xyxy - origins) / sizes).clip(0, 1))


def _origins_and_sizes(regions: Floats) -> tuple[Floats, Floats]:
    """Both as x, y, x, y, so that they apply to corners."""
    return np.tile(regions[:, :2], 2), np.tile(regions[:, 2:] - regions[:, :2], 2)
