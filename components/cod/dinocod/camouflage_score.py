"""Is an object hidden or obvious? A linear classifier on how it and its surroundings look, and how they differ."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.cod.objects import separate
from camoflow.components.imaging.images import Pixels, resize

_RING = 4  # patches
_OPPONENT_COLOURS = ((0.3, 0.59, 0.11), (0.5, -0.5, 0.0), (0.25, 0.25, -0.5))
# The few contrast figures would drown among thousands of appearance features under one penalty.
_CONTRAST_EMPHASIS = 10
_PENALTY = 0.05
_COST_OF_A_MISS = 3  # giving up a hidden object is this many times worse than flagging an obvious one
# A linear classifier is overconfident, and a chance near 0 would erase its mistakes from an 8-bit map for good.
_DOUBT = 0.1


@dataclass(frozen=True)
class ObjectExample:
    description: Tensor
    hidden: bool
    weight: float


def describe(areas_khw: Tensor, features_chw: Tensor, pixels_chw: Tensor, layers: int) -> Tensor:
    """For each area: mean features inside it and in a ring around it, then their contrast by layer and by colour."""
    grid = features_chw.shape[-1]
    inside = F.avg_pool2d(areas_khw[:, None], areas_khw.shape[-1] // grid)
    covered = (inside > 0.1 * inside.amax((2, 3), keepdim=True)).float()
    ring = F.max_pool2d(covered, 2 * _RING + 1, 1, _RING) - covered
    shares = torch.cat([inside, ring], 1).flatten(2).clamp(min=1e-9)
    shares = shares / shares.sum(2, keepdim=True)
    means = shares @ features_chw.flatten(1).T.float()
    unit = F.normalize(means.unflatten(2, (layers, -1)), dim=3)
    colours = shares @ F.avg_pool2d(pixels_chw[None].float(), pixels_chw.shape[-1] // grid)[0].flatten(1).T
    opposed = (colours[:, 0] - colours[:, 1]) @ torch.tensor(_OPPONENT_COLOURS, device=colours.device).T
    return torch.cat([means.flatten(1), (unit[:, 0] * unit[:, 1]).sum(2), opposed.abs().log1p()], 1)


def labelled_objects(
    logits_hw: Tensor, mask: Pixels, added: Pixels, hidden: bool
) -> Iterator[tuple[Tensor, bool, float]]:
    """Areas to learn from, with label and weight: what the masks show, and what the decoder makes of it."""
    labelled, pasted = (torch.from_numpy(resize(area, *logits_hw.shape) > 127).to(logits_hw) for area in (mask, added))
    if pasted.any():
        # Obvious objects in camouflage scenes keep the classifier from judging the scene instead of the object.
        yield pasted, False, 0.25
    if labelled.any():
        yield labelled, hidden, 0.5
    found = [
        area for area in separate(logits_hw) if area.any() and (not hidden or (labelled * area).sum() > area.sum() / 2)
    ]
    for area in found:
        yield area, hidden, float(0.5 * area.sum() / torch.stack(found).sum())


class CamouflageScorer(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, layer_width: int, layers: int) -> None:
        super().__init__()
        self.contrasts = layers + len(_OPPONENT_COLOURS)
        self.register_buffer("weight", torch.zeros(2 * layer_width * layers + self.contrasts))
        self.register_buffer("bias", torch.zeros(()))

    @property
    def fitted(self) -> bool:
        """It is not, in a model that was given no salient photos."""
        return bool(self.weight.any())

    def forward(self, descriptions: Tensor) -> Tensor:
        return _DOUBT + (1 - _DOUBT) * (descriptions @ self.weight + self.bias).sigmoid()

    def fit(self, train: Sequence[ObjectExample], validation: Sequence[ObjectExample]) -> dict[str, float]:
        """The direction comes from training data, and where to cut along it from validation data."""
        descriptions = torch.stack([example.description for example in train])
        centre, scale = descriptions.mean(0), 1 / (descriptions.std(0) + 1e-3)
        scale[-self.contrasts :] *= _CONTRAST_EMPHASIS
        standard = (descriptions - centre) * scale
        direction, bias = torch.zeros_like(centre), torch.zeros(())
        _minimise(
            lambda: _balanced_loss(standard @ direction + bias, train) + _PENALTY * direction.square().sum(),
            direction,
            bias,
        )
        self.weight.copy_(direction * scale)
        self.bias.copy_(bias - centre @ (direction * scale))
        if len({example.hidden for example in validation}) < 2:
            return {}
        logits = torch.stack([example.description for example in validation]) @ self.weight.cpu() + self.bias.cpu()
        shift = torch.zeros(())
        _minimise(lambda: _balanced_loss(logits + shift, validation) + 0.01 * shift.square(), shift)
        self.bias += float(shift) + math.log(_COST_OF_A_MISS)
        labels, weights = _labels_and_weights(validation)
        return {"validation_camouflage_accuracy": float(weights @ ((logits + shift > 0) == labels).float())}


def _labels_and_weights(examples: Sequence[ObjectExample]) -> tuple[Tensor, Tensor]:
    """Hidden and obvious objects each get half of the weight."""
    labels = torch.tensor([example.hidden for example in examples])
    weights = torch.tensor([example.weight for example in examples], dtype=torch.float32)
    return labels, weights / torch.where(labels, weights[labels].sum(), weights[~labels].sum()) / 2


def _balanced_loss(logits: Tensor, examples: Sequence[ObjectExample]) -> Tensor:
    labels, weights = _labels_and_weights(examples)
    return F.binary_cross_entropy_with_logits(logits, labels.float(), weights, reduction="sum")


def _minimise(objective: Callable[[], Tensor], *variables: Tensor) -> None:
    optimiser = torch.optim.LBFGS([x.requires_grad_() for x in variables], max_iter=200, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimiser.zero_grad()
        loss = objective()
        loss.backward()
        return loss.detach()

    optimiser.step(step)
    for variable in variables:
        variable.requires_grad_(False)
