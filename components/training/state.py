"""How far a stage of training has come, and the file that it resumes from."""

import io
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor

from camoflow.components.model import Model
from camoflow.components.support.files import write_whole

Figures = dict[str, float]


@dataclass
class TrainingRecord:
    """What a training reports."""

    epochs: list[Figures] = field(default_factory=list)  # the loss and the validation figures of each
    best_epoch: int = 0  # counted from 1
    calibration: Figures = field(default_factory=dict)


@dataclass(kw_only=True)
class StageState:
    """All that changes while a stage trains."""

    model: Model[Any]
    optimiser: torch.optim.Optimizer
    record: TrainingRecord = field(default_factory=TrainingRecord)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_score: float = -math.inf

    def add_epoch(self, loss: float, validation: Figures, *, keeps_best: bool) -> None:
        """Record an epoch, and keep its weights; with `keeps_best`, only if its first figure is the best so far."""
        figures = {"loss": loss}
        for name, value in validation.items():
            figures[f"validation_{name}"] = value
        self.record.epochs.append(figures)

        score = next(iter(validation.values()), -math.inf)
        if score >= self.best_score or not keeps_best:
            self.best_score = score
            self.record.best_epoch = len(self.record.epochs)
            self.best_weights = {name: weight.to("cpu", copy=True) for name, weight in self.model.state_dict().items()}

    def save(self, file: Path) -> None:
        saved = {
            "weights": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "record": vars(self.record),
            "best_weights": self.best_weights,
            "best_score": self.best_score,
        }
        buffer = io.BytesIO()
        torch.save(saved, buffer)
        write_whole(file, buffer.getvalue())

    def resume(self, file: Path | None, accelerator: Accelerator) -> None:
        """Go back to what `save` wrote, if `file` exists. Every process must call this, even one without a file."""
        saved = None
        if file and accelerator.is_main_process and file.exists():
            saved = torch.load(file, map_location="cpu", weights_only=True)
        # Other machines may not see the file, so the main process tells them.
        (saved,) = broadcast_object_list([saved])
        if saved is None:
            return
        self.model.load_state_dict(saved["weights"])
        self.optimiser.load_state_dict(saved["optimiser"])
        self.record = TrainingRecord(**saved["record"])
        self.best_weights = saved["best_weights"]
        self.best_score = saved["best_score"]
