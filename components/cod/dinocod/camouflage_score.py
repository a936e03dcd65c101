"""Is an object hidden or obvious? A linear classifier on how it and its surroundings look, and how they differ.

A tensor's name ends in its dimensions: k objects, c channels, h rows, w columns.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.cod.objects import object_masks
from camoflow.components.imaging.images import Pixels, resize

_RING_WIDTH = 4  # in patches: the ring around an object stands for its surroundings
_MIN_PATCH_COVERAGE = 0.1  # relative to the best-covered patch; a patch with less belongs to the ring
# From RGB to brightness, red against green, and yellow against blue.
_OPPONENT_COLOURS = ((0.3, 0.59, 0.11), (0.5, -0.5, 0.0), (0.25, 0.25, -0.5))

_ADDED_OBJECT_WEIGHT = 0.25
_LABELLED_OBJECT_WEIGHT = 0.5
_FOUND_OBJECTS_WEIGHT = 0.5  # shared among all that the decoder finds in one image, by their size

# The few contrast figures would drown among thousands of appearance features under one penalty.
_CONTRAST_EMPHASIS = 10
_WEIGHT_PENALTY = 0.05
_SHIFT_PENALTY = 0.01
_COST_OF_A_MISS = 3  # giving up a hidden object is this many times worse than flagging an obvious one
# A linear classifier is overconfident, and a probability near 0 would erase its mistakes from an 8-bit map for good.
_MIN_PROBABILITY = 0.1


@dataclass(frozen=True, kw_only=True)
class LabelledObject:
    """An object to learn from, as a mask."""

    mask_hw: Tensor
    hidden: bool
    weight: float


@dataclass(frozen=True, kw_only=True)
class ObjectExample:
    """An object to learn from, as `describe_objects` sees it."""

    description: Tensor
    hidden: bool
    weight: float


def describe_objects(masks_khw: Tensor, features_chw: Tensor, pixels_chw: Tensor, layers: int) -> Tensor:
    """What the classifier sees of each object in one image.

    Args:
        masks_khw: The objects.
        features_chw: DINOv2's patch features, from several layers side by side.
        pixels_chw: The squashed image.
        layers: How many layers the features come from.

    Returns:
        A row for each object: its mean features, those of the ring around it, the cosine similarity of the two in
        each layer, and their contrast in each opponent colour.
    """
    grid_side = features_chw.shape[-1]
    patch_weights = _object_and_ring_weights(masks_khw, grid_side)

    mean_features = patch_weights @ features_chw.flatten(1).T.float()
    unit_features = F.normalize(mean_features.unflatten(2, (layers, -1)), dim=3)
    similarity_by_layer = (unit_features[:, 0] * unit_features[:, 1]).sum(dim=2)

    patch_side = pixels_chw.shape[-1] // grid_side
    patch_colours = F.avg_pool2d(pixels_chw[None].float(), patch_side)[0]
    mean_colours = patch_weights @ patch_colours.flatten(1).T
    rgb_difference = mean_colours[:, 0] - mean_colours[:, 1]
    opponent_difference = rgb_difference @ torch.tensor(_OPPONENT_COLOURS, device=mean_colours.device).T
    colour_contrast = opponent_difference.abs().log1p()

    return torch.cat([mean_features.flatten(1), similarity_by_layer, colour_contrast], dim=1)


def _object_and_ring_weights(masks_khw: Tensor, grid_side: int) -> Tensor:
    """Objects × 2 × patches: weights that average over each object (index 0), and over its ring (index 1)."""
    coverage = F.avg_pool2d(masks_khw[:, None], masks_khw.shape[-1] // grid_side)
    is_covered = (coverage > _MIN_PATCH_COVERAGE * coverage.amax(dim=(2, 3), keepdim=True)).float()
    dilated = F.max_pool2d(is_covered, kernel_size=2 * _RING_WIDTH + 1, stride=1, padding=_RING_WIDTH)
    ring = dilated - is_covered
    # The floor makes an empty mask average over the whole image, instead of dividing by zero.
    weights = torch.cat([coverage, ring], dim=1).flatten(2).clamp(min=1e-9)
    return weights / weights.sum(dim=2, keepdim=True)


def labelled_objects(logits_hw: Tensor, *, mask: Pixels, added: Pixels, hidden: bool) -> Iterator[LabelledObject]:
    """The objects to learn from in one image: those that its masks show, and those that the decoder finds.

    Args:
        logits_hw: The decoder's output.
        mask: The image's own object, in 0-255.
        added: The obvious objects that generation added, in 0-255.
        hidden: Whether the image's own object is camouflaged.
    """
    own_mask = _as_binary_like(mask, logits_hw)
    added_mask = _as_binary_like(added, logits_hw)
    if added_mask.any():
        # Obvious objects in camouflage scenes keep the classifier from judging the scene instead of the object.
        yield LabelledObject(mask_hw=added_mask, hidden=False, weight=_ADDED_OBJECT_WEIGHT)
    if own_mask.any():
        yield LabelledObject(mask_hw=own_mask, hidden=hidden, weight=_LABELLED_OBJECT_WEIGHT)

    found_masks = [found for found in object_masks(logits_hw) if found.any()]
    if hidden:
        # Only what lies mostly on the label is known to be hidden. In a salient photo, nothing is.
        found_masks = [found for found in found_masks if (own_mask * found).sum() > found.sum() / 2]
    total_size = sum(found.sum() for found in found_masks)
    for found in found_masks:
        weight = float(_FOUND_OBJECTS_WEIGHT * found.sum() / total_size)
        yield LabelledObject(mask_hw=found, hidden=hidden, weight=weight)


def _as_binary_like(mask: Pixels, logits_hw: Tensor) -> Tensor:
    height, width = logits_hw.shape
    return torch.from_numpy(resize(mask, width, height) > 127).to(logits_hw)


class CamouflageScorer(nn.Module):
    """Logistic regression on the rows of `describe_objects`.

    Args:
        layer_width: The channels in one of DINOv2's layers.
        layers: How many layers the features come from.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, layer_width: int, layers: int) -> None:
        super().__init__()
        appearance_count = 2 * layer_width * layers  # of the object, and of its ring
        self.contrast_count = layers + len(_OPPONENT_COLOURS)
        self.register_buffer("weight", torch.zeros(appearance_count + self.contrast_count))
        self.register_buffer("bias", torch.zeros(()))

    @property
    def fitted(self) -> bool:
        """False in a model that was trained without salient photos."""
        return bool(self.weight.any())

    def forward(self, descriptions: Tensor) -> Tensor:
        """Each object's probability of being hidden."""
        logits = descriptions @ self.weight + self.bias
        return _MIN_PROBABILITY + (1 - _MIN_PROBABILITY) * logits.sigmoid()

    def fit(self, train: Sequence[ObjectExample], validation: Sequence[ObjectExample]) -> dict[str, float]:
        """Learn the weights from `train`, then the threshold from `validation`.

        Returns:
            The balanced accuracy on `validation`. It is left out unless that has both hidden and obvious objects.
        """
        self._fit_weights(train)
        if {example.hidden for example in validation} != {True, False}:
            return {}
        return {"validation_camouflage_accuracy": self._fit_threshold(validation)}

    def _fit_weights(self, examples: Sequence[ObjectExample]) -> None:
        descriptions = torch.stack([example.description for example in examples])
        mean = descriptions.mean(dim=0)
        scale = 1 / (descriptions.std(dim=0) + 1e-3)
        scale[-self.contrast_count :] *= _CONTRAST_EMPHASIS
        standardised = (descriptions - mean) * scale
        weight = torch.zeros_like(mean)
        bias = torch.zeros(())

        def penalised_loss() -> Tensor:
            return _balanced_loss(standardised @ weight + bias, examples) + _WEIGHT_PENALTY * weight.square().sum()

        _minimise(penalised_loss, variables=[weight, bias])
        # With the standardisation folded in, the stored weights apply to raw descriptions.
        self.weight.copy_(weight * scale)
        self.bias.copy_(bias - mean @ (weight * scale))

    def _fit_threshold(self, examples: Sequence[ObjectExample]) -> float:
        """Shift the bias to suit these examples, and return the balanced accuracy on them."""
        descriptions = torch.stack([example.description for example in examples])
        logits = descriptions @ self.weight.cpu() + self.bias.cpu()
        shift = torch.zeros(())

        def penalised_loss() -> Tensor:
            return _balanced_loss(logits + shift, examples) + _SHIFT_PENALTY * shift.square()

        _minimise(penalised_loss, variables=[shift])
        self.bias += float(shift) + math.log(_COST_OF_A_MISS)
        is_hidden, weights = _labels_and_balanced_weights(examples)
        is_correct = (logits + shift > 0) == is_hidden
        return float(weights @ is_correct.float())


def _labels_and_balanced_weights(examples: Sequence[ObjectExample]) -> tuple[Tensor, Tensor]:
    """Hidden and obvious objects each get half of the weight."""
    is_hidden = torch.tensor([example.hidden for example in examples])
    weights = torch.tensor([example.weight for example in examples], dtype=torch.float32)
    class_totals = torch.where(is_hidden, weights[is_hidden].sum(), weights[~is_hidden].sum())
    return is_hidden, weights / class_totals / 2


def _balanced_loss(logits: Tensor, examples: Sequence[ObjectExample]) -> Tensor:
    is_hidden, weights = _labels_and_balanced_weights(examples)
    return F.binary_cross_entropy_with_logits(logits, is_hidden.float(), weight=weights, reduction="sum")


def _minimise(objective: Callable[[], Tensor], variables: list[Tensor]) -> None:
    """Change `variables` in place."""
    for variable in variables:
        variable.requires_grad_(True)
    optimiser = torch.optim.LBFGS(variables, max_iter=200, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        loss = objective()
        loss.backward()
        return loss.detach()

    optimiser.step(evaluate)
    for variable in variables:
        variable.requires_grad_(False)
