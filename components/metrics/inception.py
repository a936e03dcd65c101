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
    network = network.to(device).eval()
    squashed = (as_batch([resize(image, _SIDE, _SIDE) for image in group], device) for group in batches(images, 8))
    return np.concatenate([network(batch / 127.5 - 1).double().softmax(1).cpu().numpy() for batch in squashed])


def inception_score(probabilities: Floats, splits: int = SPLITS) -> tuple[float, float]:
    """Mean and standard deviation over the splits. It cannot exceed the number of images in a split."""
    count = len(probabilities)
    splits = min(splits, count)
    shuffled = probabilities[np.random.RandomState(SHUFFLE_SEED).permutation(count)]
    parts = (shuffled[number * count // splits : (number + 1) * count // splits] for number in range(splits))
    scores = [np.exp(rel_entr(part, part.mean(0)).sum(1).mean()) for part in parts]
    return float(np.mean(scores)), float(np.std(scores))
