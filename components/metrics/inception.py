"""The Inception Score (Salimans et al., 2016).

Convention: torchvision's Inception-v3 weights with 1,000 classes, images squashed to 299 pixels and scaled to
[−1, 1], shuffled with a fixed seed, in ten splits. Scores under other conventions are not comparable.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy.special import rel_entr

from camoflow.components.imaging.images import Floats, Pixels, resize
from camoflow.components.nn.tensors import as_batch
from camoflow.components.support.threads import batches

SPLITS = 10
SHUFFLE_SEED = 2020
_SIDE = 299


@torch.no_grad()
def class_probabilities(network: Any, images: Iterable[Pixels], device: torch.device) -> Floats:
    """Images × classes, by `network`."""
    network = network.to(device).eval()
    probabilities = []
    for group in batches(images, 8):
        batch = as_batch([resize(image, _SIDE, _SIDE) for image in group], device)
        logits = network(batch / 127.5 - 1)
        probabilities.append(logits.cpu().double().softmax(dim=1).numpy())
    return np.concatenate(probabilities)


def inception_score(probabilities: Floats, splits: int = SPLITS) -> tuple[float, float]:
    """Mean and standard deviation over the splits. It cannot exceed the number of images in a split."""
    count = len(probabilities)
    splits = min(splits, count)
    shuffled = probabilities[np.random.RandomState(SHUFFLE_SEED).permutation(count)]
    scores = []
    for number in range(splits):
        part = shuffled[number * count // splits : (number + 1) * count // splits]
        divergences = rel_entr(part, part.mean(axis=0)).sum(axis=1)
        scores.append(np.exp(divergences.mean()))
    return float(np.mean(scores)), float(np.std(scores))
