"""The one training loop: seeded, resumable by the epoch, with the checkpoint chosen on validation data."""

import io
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, broadcast_object_list
from torch import Tensor, nn

from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import mixed_precision
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Batch, Example, Model
from camoflow.components.nn.compilation import may_compile
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import seed_from
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches, in_threads

log = logging.getLogger(__name__)

MIN_STEPS_TO_COMPILE = 2000

Figures = dict[str, float]


@dataclass
class TrainingRecord:
    epochs: list[Figures] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1
    calibration: Figures = field(default_factory=dict)


class _Objective(nn.Module):
    """Distributed training synchronises gradients only for what passes through `forward`."""

    def __init__(self, model: Model[Any]) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch, progress: float) -> Tensor:
        with mixed_precision(self.model.device):
            return self.model.loss(batch, progress)


def fit(
    model: Model[Any],
    data: TrainingData,
    seed: int = 0,
    resume_folder: Path | None = None,
    on_epoch: Callable[[int, Figures], None] = lambda epoch, figures: None,
) -> TrainingRecord:
    """Train in place, and leave the model at its best epoch. `on_epoch` also hears of epochs done before a resume."""
    whole = TrainingRecord()
    for number, examples in enumerate(model.rounds(data)):
        before, resume_file = len(whole.epochs), resume_folder and resume_folder / f"round-{number}.pt"
        record = _fit_round(model, examples, data, seed_from(seed, number), resume_file, before, on_epoch)
        whole = TrainingRecord(whole.epochs + record.epochs, before + record.best_epoch)
    whole.calibration = model.calibrate(data)
    return whole


def _fit_round(
    model: Model[Any],
    examples: Sequence[Example],
    data: TrainingData,
    seed: int,
    resume_file: Path | None,
    epochs_before: int,
    on_epoch: Callable[[int, Figures], None],
) -> TrainingRecord:
    distributed = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(device_placement=False, cpu=model.device.type == "cpu", kwargs_handlers=[distributed])
    optimiser = model.optimiser()
    base_rates = [group["lr"] for group in optimiser.param_groups]
    objective = accelerator.prepare(_Objective(model))
    record, best_weights, best_score = TrainingRecord(), {}, -math.inf
    # Other machines may not see the file, so the main process tells them.
    is_saved = resume_file and accelerator.is_main_process and resume_file.exists()
    (saved,) = broadcast_object_list(
        [torch.load(str(resume_file), map_location="cpu", weights_only=True) if is_saved else None]
    )
    if saved:
        model.load_state_dict(saved["weights"])
        optimiser.load_state_dict(saved["optimiser"])
        record, best_weights, best_score = TrainingRecord(**saved["record"]), saved["best_weights"], saved["best_score"]
        log.info("Resuming after epoch %d.", len(record.epochs))
    for number, figures in enumerate(record.epochs, start=epochs_before + 1):
        on_epoch(number, figures)

    epochs = model.settings.epochs
    batch_size = min(model.settings.batch_size, len(examples))
    steps_per_epoch = len(examples) // batch_size
    steps = epochs * steps_per_epoch
    if may_compile() and steps >= MIN_STEPS_TO_COMPILE:
        model.compile_training()
    for epoch in track(range(len(record.epochs), epochs), "Training"):
        # Seeding each epoch afresh makes a resumed run the same as an undisturbed one.
        torch.manual_seed(seed_from(seed, epoch, accelerator.process_index))
        objective.train()
        losses = []
        stream = _epoch_batches(examples, batch_size, seed_from(seed, epoch), accelerator)
        for step, batch in enumerate(stream, start=epoch * steps_per_epoch):
            for group, rate in zip(optimiser.param_groups, base_rates, strict=True):
                group["lr"] = rate * model.rate_factor(step, steps)
            for update in model.updates(batch):
                loss = objective(update, step / steps)
                accelerator.backward(loss)
                optimiser.step()
                optimiser.zero_grad()
                losses.append(loss.detach())
        mean_loss = float(accelerator.reduce(torch.stack(losses).mean(), "mean"))
        if not math.isfinite(mean_loss):
            raise CamoflowError(f"The loss became {mean_loss} in epoch {epoch + 1}. Try a lower learning_rate.")

        # Each process has its own running statistics.
        broadcast([buffer for buffer in model.buffers() if buffer.numel()])
        validation = model.validate(data)
        record.epochs.append({"loss": mean_loss} | {f"validation_{name}": x for name, x in validation.items()})
        if (score := next(iter(validation.values()))) >= best_score:
            best_score, record.best_epoch = score, epoch + 1
            best_weights = {name: weight.to("cpu", copy=True) for name, weight in model.state_dict().items()}
        if resume_file and accelerator.is_main_process:
            state = {"weights": model.state_dict(), "optimiser": optimiser.state_dict(), "record": vars(record)}
            torch.save(state | {"best_weights": best_weights, "best_score": best_score}, buffer := io.BytesIO())
            write_whole(resume_file, buffer.getvalue())
        on_epoch(epochs_before + epoch + 1, record.epochs[-1])

    model.load_state_dict(best_weights)
    model.eval()
    return record


def _epoch_batches(examples: Sequence[Example], size: int, seed: int, accelerator: Accelerator) -> Iterator[Batch]:
    """This process's share of each full batch. Every example has its own random numbers."""
    ranks = accelerator.num_processes
    if size < ranks:
        raise CamoflowError(f"A batch of {size} cannot be shared by {ranks} processes. Raise batch_size.")
    order = np.random.default_rng(seed).permutation(len(examples))[: len(examples) // size * size].reshape(-1, size)
    mine = order[:, accelerator.process_index :: ranks]

    def load(index: int) -> Batch:
        return examples[index](np.random.default_rng([seed, index]))

    # A GPU should find its next batch ready.
    loaded = in_threads(load, mine.ravel().tolist(), ahead=2 * size)
    for group in batches(loaded, mine.shape[1]):
        yield {key: np.stack([example[key] for example in group]) for key in group[0]}
