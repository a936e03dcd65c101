"""Training the COD baselines, beside a loop like their official scripts'. It needs only `camoflow.components`.

The second epoch is timed, with loading. Ours includes validation too. Weights are random, which costs the same.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.inputs import Inputs
from benchmarks.timing import Cost, Row, time_call, time_on_device, wait_for_gpu
from camoflow.components.architectures import model_class
from camoflow.components.cod.segmenter import Segmenter
from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.training.loop import fit

_MAX_LOADER_PROCESSES = 8


def train(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """A row for each baseline in each mode."""
    device = torch.device(options.device)
    blobs = MemoryBlobs()
    photos = read_folder(inputs.crops(2000) / "data", blobs).dataset
    data = split_for_training([photos], None, blobs)
    for architecture in options.baselines:
        model_type = model_class(architecture)
        settings = model_type.Settings(**{"epochs": 2, **options.set})
        peer_seconds = _time_plain_epoch(model_type(settings).to(device), data)
        for mode in options.modes:
            model = model_type(settings).placed_on(device)
            if mode == "compiled":
                model.compile_training()
            title = f"An epoch of `{architecture}` on {len(data.train):,} photos, {mode}"
            yield Row(title, _time_our_last_epoch(model, data), peer_seconds)


def _time_our_last_epoch(model: Segmenter[Any], data: TrainingData) -> Cost:
    epoch_ends = [perf_counter()]

    def note_time(epoch: int, figures: dict[str, float]) -> None:
        epoch_ends.append(perf_counter())

    whole_run = time_on_device(partial(fit, model, data, on_epoch=note_time))
    return Cost(seconds=epoch_ends[-1] - epoch_ends[-2], megabytes=whole_run.megabytes)


def _time_plain_epoch(model: Segmenter[Any], data: TrainingData) -> float:
    """As the official scripts train: eager float32 on contiguous tensors, from a DataLoader's processes."""
    examples = model.examples(data)
    seeds = count()

    def load_batch(indices: list[int]) -> dict[str, torch.Tensor]:
        loaded = [examples[index](np.random.default_rng(next(seeds))) for index in indices]
        return {key: torch.from_numpy(np.stack([example[key] for example in loaded])) for key in loaded[0]}

    loader = DataLoader(
        range(len(examples)),
        batch_size=min(model.settings.batch_size, len(data.train)),
        shuffle=True,
        num_workers=min(_MAX_LOADER_PROCESSES, torch.get_num_threads()),
        collate_fn=load_batch,
        drop_last=True,
        multiprocessing_context="fork",  # the examples cannot be pickled
    )
    optimiser = model.optimiser()
    channels_last_tensors = model.tensors
    model.tensors = lambda batch: [tensor.contiguous() for tensor in channels_last_tensors(batch)]

    def train_one_epoch() -> None:
        for batch in loader:
            arrays = {key: tensor.numpy() for key, tensor in batch.items()}
            for update in model.updates(arrays):
                optimiser.zero_grad()
                model.loss(update, progress=0.5).backward()
                optimiser.step()
        wait_for_gpu()

    return time_call(train_one_epoch, repeats=2)
