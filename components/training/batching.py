"""From a model's examples to the batches of one epoch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from camoflow.components.errors import CamoflowError
from camoflow.components.model import Batch, Example
from camoflow.components.support.threads import batches, in_threads


def epoch_batches(
    examples: Sequence[Example], *, batch_size: int, seed: int, process_index: int, processes: int
) -> Iterator[Batch]:
    """Shuffle the examples, load them in threads and stack them. Those that do not fill a batch are left out.

    Args:
        examples: All of the epoch's examples.
        batch_size: The size of a batch over all processes together.
        seed: Decides the order, and each example's own random numbers.
        process_index: Which of the processes this is, from 0.
        processes: How many processes train together.

    Returns:
        This process's share of each batch.
    """
    if batch_size < processes:
        raise CamoflowError(f"A batch of {batch_size} cannot be shared by {processes} processes. Raise batch_size.")
    full_batches = len(examples) // batch_size
    shuffled = np.random.default_rng(seed).permutation(len(examples))
    indices = shuffled[: full_batches * batch_size].reshape(full_batches, batch_size)
    own_indices = indices[:, process_index::processes]

    def load(index: int) -> Batch:
        return examples[index](np.random.default_rng([seed, index]))

    # Load ahead, so that a GPU finds its next batch ready.
    loaded = in_threads(load, own_indices.ravel().tolist(), ahead=2 * batch_size)
    for group in batches(loaded, own_indices.shape[1]):
        yield {key: _stacked([example[key] for example in group]) for key in group[0]}


def _stacked(values: list[Any]) -> Any:
    """Tensors stay tensors, on their device."""
    return torch.stack(values) if isinstance(values[0], torch.Tensor) else np.stack(values)
