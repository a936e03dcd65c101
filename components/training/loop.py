"""The one training loop: seeded, resumable by the epoch, with the checkpoint chosen on validation data."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, broadcast_object_list
from torch import Tensor, nn

from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import group_size, mixed_precision
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Batch, Model, Stage
from camoflow.components.nn.compilation import may_compile
from camoflow.components.nn.frozen import FrozenBackbone
from camoflow.components.support.hashing import seed_from
from camoflow.components.support.progress import track
from camoflow.components.training.batching import epoch_batches
from camoflow.components.training.state import Figures, StageState, TrainingRecord

log = logging.getLogger(__name__)

MIN_STEPS_TO_COMPILE = 2000


def fit(
    model: Model[Any],
    data: TrainingData,
    seed: int = 0,
    resume_folder: Path | None = None,
    on_epoch: Callable[[int, Figures], None] = lambda epoch, figures: None,
) -> TrainingRecord:
    """Train a model in place, stage by stage, and calibrate it.

    Args:
        model: It ends with the weights of its last stage's best epoch.
        data: What it learns from, and what it is validated on.
        seed: Decides the order of the examples, their augmentation, and dropout.
        resume_folder: Each epoch is saved here. A later call goes on from there, and ends with the same weights.
        on_epoch: Called with each epoch's number and figures, also for epochs done before a resume.
            The numbers start at 1 and run on through the stages.

    Returns:
        The figures of all epochs, which epoch was kept, and what calibration chose.
    """
    record = TrainingRecord()

    def report_epoch(figures: Figures) -> None:
        record.epochs.append(figures)
        on_epoch(len(record.epochs), figures)

    model.before_training(data)
    for number, stage in enumerate(model.training_stages(data)):
        epochs_before = len(record.epochs)
        resume_file = resume_folder / f"round-{number}.pt" if resume_folder else None
        trainer = _StageTrainer(model, stage, seed=seed_from(seed, number))
        best_epoch = trainer.train(data, resume_file=resume_file, report_epoch=report_epoch)
        if stage.validates:
            record.best_epoch = epochs_before + best_epoch
    record.calibration = model.calibrate(data)
    return record


class _Objective(nn.Module):
    """A model's loss as a `forward`, because distributed training synchronises only what passes through that."""

    def __init__(self, model: Model[Any]) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch, progress: float) -> Tensor:
        with mixed_precision(self.model.device):
            return self.model.loss(batch, progress)


class _StageTrainer:
    """Trains one stage, with an optimiser and a learning-rate schedule of its own."""

    def __init__(self, model: Model[Any], stage: Stage, *, seed: int) -> None:
        self.model = model
        self.stage = stage
        self.seed = seed
        self.examples = stage.make_examples()
        self.batch_size = min(model.settings.batch_size, len(self.examples))
        self.steps_per_epoch = len(self.examples) // self.batch_size
        self.epochs = stage.epochs or model.settings.epochs
        self.steps = self.epochs * self.steps_per_epoch
        self.accelerator = Accelerator(
            device_placement=False,
            # Only a group needs this. Accelerate refuses it in a process that has trained on a GPU before.
            cpu=model.device.type == "cpu" and group_size() > 1,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        self.optimiser = model.optimiser()
        self.base_rates = [group["lr"] for group in self.optimiser.param_groups]
        self.objective = self.accelerator.prepare(_Objective(model))

    def train(self, data: TrainingData, *, resume_file: Path | None, report_epoch: Callable[[Figures], None]) -> int:
        """Run the epochs that are left. Leave the model at the best one, and return its number, counted from 1."""
        state = StageState(model=self.model, optimiser=self.optimiser)
        state.resume(resume_file, self.accelerator)
        epochs_done = len(state.record.epochs)
        if epochs_done:
            log.info("Resuming after epoch %d.", epochs_done)
            _load_frozen_backbones(self.model)
        for figures in state.record.epochs:
            report_epoch(figures)

        if may_compile() and self.steps >= MIN_STEPS_TO_COMPILE:
            self.model.compile_training()
        for epoch in track(range(epochs_done, self.epochs), self.stage.name):
            loss = self._train_epoch(epoch)
            # Each process has its own running statistics. All of them go on with the main one's.
            broadcast([buffer for buffer in self.model.buffers() if buffer.numel()])
            validation = self._validate(data) if self.stage.validates else {}
            state.add_epoch(loss, validation, keeps_best=self.stage.keeps_best)
            if resume_file and self.accelerator.is_main_process:
                state.save(resume_file)
            report_epoch(state.record.epochs[-1])

        self.model.load_state_dict(state.best_weights)
        self.model.eval()
        return state.record.best_epoch

    def _validate(self, data: TrainingData) -> Figures:
        """The main process does it, and tells the others."""
        figures: Figures = self.model.validate(data) if self.accelerator.is_main_process else {}
        (figures,) = broadcast_object_list([figures])
        return figures

    def _train_epoch(self, epoch: int) -> float:
        """Returns the mean loss over all processes."""
        # Seeding each epoch afresh makes a resumed run the same as an undisturbed one.
        torch.manual_seed(seed_from(self.seed, epoch, self.accelerator.process_index))
        self.objective.train()
        batches = epoch_batches(
            self.examples,
            batch_size=self.batch_size,
            seed=seed_from(self.seed, epoch),
            process_index=self.accelerator.process_index,
            processes=self.accelerator.num_processes,
        )
        losses = []
        for step, batch in enumerate(batches, start=epoch * self.steps_per_epoch):
            self._set_learning_rate(step)
            for update in self.model.updates(batch):
                loss = self.objective(update, step / self.steps)
                self.accelerator.backward(loss)
                self.optimiser.step()
                self.optimiser.zero_grad()
                losses.append(loss.detach())

        mean_loss = float(self.accelerator.reduce(torch.stack(losses).mean(), "mean"))
        if not math.isfinite(mean_loss):
            raise CamoflowError(f"The loss became {mean_loss} in epoch {epoch + 1}. Try a lower learning_rate.")
        return mean_loss

    def _set_learning_rate(self, step: int) -> None:
        factor = self.model.rate_factor(step, self.steps)
        for group, base_rate in zip(self.optimiser.param_groups, self.base_rates, strict=True):
            group["lr"] = base_rate * factor


def _load_frozen_backbones(model: Model[Any]) -> None:
    """Load them before a resumed epoch is seeded.

    Loading draws random numbers. An undisturbed run draws those in its first epoch, and in no later one.
    """
    for module in model.modules():
        for attribute in vars(module).values():
            if isinstance(attribute, FrozenBackbone):
                attribute.network_on(model.device)
