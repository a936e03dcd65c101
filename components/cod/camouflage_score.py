"""Is an object hidden or obvious? A linear classifier on how it and its surroundings look, and how they differ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.cod.objects import find_objects
from camoflow.components.datasets.images import Floats, Mask, Pixels, resize
from camoflow.components.datasets.masks import as_grey

_RING = np.ones((9, 9), np.uint8)  # four patches around the object
_COLOUR_CHANNELS = 3
# The few contrast figures would drown among thousands of appearance features under one penalty.
_CONTRAST_EMPHASIS = 10
_PENALTY = 0.25


@dataclass(frozen=True)
class ObjectExample:
    description: Tensor
    hidden: bool
    weight: float


def describe(area: Mask, features_chw: Tensor, image: Pixels, layers: int) -> Tensor:
    """Mean features inside the object and in a ring around it, then their contrast by layer and by colour."""
    rows, columns = features_chw.shape[1:]
    inside = cv2.resize(area.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
    covered = (inside > 0.1 * inside.max()).view(np.uint8)
    ring = cv2.dilate(covered, _RING) - covered
    shares = torch.from_numpy(np.stack([inside.ravel(), ring.ravel()]) + 1e-9).float()
    shares /= shares.sum(1, keepdim=True)
    means = (shares.to(features_chw.device) @ features_chw.flatten(1).T.float()).cpu()
    similarity = F.cosine_similarity(*means.view(2, layers, -1), dim=1)
    lab = cv2.cvtColor(resize(image, columns, rows), cv2.COLOR_RGB2LAB)
    colours = shares @ torch.from_numpy(lab).flatten(0, 1).float()
    return torch.cat([means.flatten(), similarity, (colours[0] - colours[1]).abs().log1p()])


def labelled_objects(logits: Floats, mask: Mask, added: Mask, hidden: bool) -> Iterator[tuple[Mask, bool, float]]:
    """Areas to learn from, with label and weight: what the masks show, and what the decoder makes of it."""
    labelled, pasted = (resize(as_grey(area), *logits.shape[::-1]) > 127 for area in (mask, added))
    if pasted.any():
        # Obvious objects in camouflage scenes keep the classifier from judging the scene instead of the object.
        yield pasted, False, 0.25
    if labelled.any():
        yield labelled, hidden, 0.5
    found = [area for area in find_objects(logits).areas if not hidden or labelled[area].mean() > 0.5]
    for area in found:
        yield area, hidden, 0.5 * area.sum() / sum(other.sum() for other in found)


class CamouflageScorer(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, layer_width: int, layers: int) -> None:
        super().__init__()
        self.contrasts = layers + _COLOUR_CHANNELS
        self.register_buffer("weight", torch.zeros(2 * layer_width * layers + self.contrasts))
        self.register_buffer("bias", torch.zeros(()))

    @property
    def fitted(self) -> bool:
        return bool(self.weight.any())

    def forward(self, descriptions: Sequence[Tensor]) -> list[float]:
        return [
            float((description.to(self.weight) @ self.weight + self.bias).sigmoid()) for description in descriptions
        ]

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
        self.bias += float(shift)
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
