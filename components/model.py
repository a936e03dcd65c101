"""What every model is: a network that explains its own training and turns images into predictions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import on_device
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.requests import requested_images
from camoflow.components.imaging.shapes import Box
from camoflow.components.nn.weights import locate_weights, pretrained_fingerprint
from camoflow.components.support.hashing import digest
from camoflow.components.support.threads import in_threads

MIN_LISTED_SCORE = 0.01  # a box with a lower score is not reported at all
_WARM_UP_SHARE = 0.05  # of the training steps

Batch = dict[str, Any]  # each key holds the examples' arrays, stacked
Example = Callable[[np.random.Generator], Batch]  # loads and augments one training example


@dataclass(frozen=True)
class ModelSettings:
    """The settings that every model has. A subclass adds its own, and may change these defaults."""

    backbone: str = ""  # a hub id or a folder
    epochs: int = 10
    batch_size: int = 8
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        require_between(self, epochs=(1, 100_000), batch_size=(1, 4096), learning_rate=(1e-9, 10))


@dataclass(frozen=True)
class Prediction:
    """What a model says of one image: a map from a camouflage model, or boxes from a detector."""

    map: Pixels | None = None  # probabilities in 0-255 at the image's size, never stretched
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One part of a model's training. It runs for `epochs` with a new optimiser, from the best weights so far."""

    name: str  # shown beside the progress bar
    # Called when the stage begins, so it can use what the earlier stages have learned.
    make_examples: Callable[[], Sequence[Example]]
    epochs: int | None = None  # if it has other than the settings' number
    keeps_best: bool = True  # False keeps the last epoch, where validation is too noisy to choose by
    validates: bool = True  # False if `validate` cannot see what it trains; it then keeps its last epoch


class Model[SettingsType: ModelSettings](nn.Module):
    """The base of every model.

    Construction is cheap and leaves the weights random. `load_pretrained` or a checkpoint fills them.

    The training loop calls `before_training`, then trains each of the `training_stages`, and then calls `calibrate`.
    Within a stage it calls `loss` for each batch, and `validate` after each epoch.
    """

    task: ClassVar[Literal["masks", "boxes"]]
    Settings: type[SettingsType]
    needs_training: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = False  # whether `predict` may run on several images at once
    # The settings that name pretrained networks which predicting needs, but which are not among the module's weights.
    frozen_networks: ClassVar[tuple[str, ...]] = ()
    # The settings that name files which only training reads. A model file leaves them empty.
    training_files: ClassVar[tuple[str, ...]] = ()
    # What a checkpoint of format 1 was made with, for settings that it lacks and whose default is now another.
    settings_of_format_1: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, settings: SettingsType) -> None:
        super().__init__()
        self.settings = settings
        self.feature_cache: Path | None = None  # a folder in which a frozen backbone may keep its features
        # An empty buffer moves with the model, so even one without weights knows its device.
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_buffer("anchor").device

    def placed_on(self, device: torch.device) -> Self:
        """Move the model to `device`. A subclass may also choose the memory layout that suits it."""
        return self.to(device)

    def compile_training(self) -> None:
        """Called before a long training, if the user has allowed compilation."""

    def pretrained_weights(self) -> dict[str, Path]:
        """For each setting that names a pretrained network, where its weights are.

        They are fetched if need be, so that missing ones fail early.
        """
        folders = {}
        for setting in ("backbone", *self.frozen_networks):
            source = getattr(self.settings, setting)
            if source:
                folders[setting] = locate_weights(source, setting)
        return folders

    def settings_fingerprint(self) -> str:
        """Stands for the settings, with each pretrained network by its content instead of its name."""
        values = asdict(self.settings)
        for setting, folder in self.pretrained_weights().items():
            values[setting] = pretrained_fingerprint(folder)
        return digest(values)

    def load_pretrained(self) -> None:
        """Fill the backbone before training."""

    def weights_from_format_1(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights of a checkpoint of format 1, under the names that this model has now."""
        return weights

    def for_saving(self, scratch: Path) -> Self:
        """The model that a checkpoint should hold. It may keep files in `scratch` until it is saved."""
        return self

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        """One prediction for each RGB image, whatever its size. Call it through `predictions`."""
        raise NotImplementedError

    def before_training(self, data: TrainingData) -> None:
        """Take from the data what is measured instead of learned. A resumed run calls this again."""

    def training_stages(self, data: TrainingData) -> Sequence[Stage]:
        """The parts of the training, in order. Most models have one, which trains on `examples`."""
        return [Stage(name="Training", make_examples=partial(self.examples, data))]

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """The examples of one epoch. Each is a function that takes a random generator and gives a dict of arrays."""
        raise NotImplementedError

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """The loss of a batch of stacked examples. `progress` runs from 0 to 1 over a stage."""
        raise NotImplementedError

    def validate(self, data: TrainingData) -> dict[str, float]:
        """Figures on the validation split. The first chooses the checkpoint, and higher is better."""
        raise NotImplementedError

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Choose thresholds for the chosen checkpoint, and return what is worth logging."""
        return {}

    def optimiser(self) -> torch.optim.Optimizer:
        """A new optimiser, for one stage."""
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trainable, lr=self.settings.learning_rate, weight_decay=0.05)

    def rate_factor(self, step: int, steps: int) -> float:
        """What the learning rate is multiplied by at `step` of `steps`: a short warm-up, then a cosine."""
        warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
        cosine = (1 + math.cos(math.pi * step / steps)) / 2
        return warm_up * cosine

    def updates(self, batch: Batch) -> Iterable[Batch]:
        """The batches to make of one. The optimiser takes a step for each."""
        return [batch]


def predictions(model: Model[Any], images: Iterable[Pixels]) -> Iterator[Prediction]:
    """The model's prediction for each RGB image, in order. This is the one path from a model to its predictions."""
    model.eval()
    return on_device(model.predict, images, model.device, in_lanes=model.thread_safe)


def predict_samples(model: Model[Any], samples: Iterable[Sample], blobs: Blobs) -> Iterator[Prediction]:
    """`predictions` for stored samples, whose images are read from `blobs`."""
    images = in_threads(lambda sample: load_image(sample, blobs), samples)
    return predictions(model, images)


def predict_array(model: Model[Any], request: Any) -> Any:
    """Answer a request to a served model. `request` is a batch of pixels, or a list of encoded images.

    Returns:
        From a detector, each image's boxes. From a COD model, batch × height × width probabilities; or a list of
        maps if the images differ in size.
    """
    predicted = list(predictions(model, requested_images(request)))
    if model.task == "masks":
        maps = [np.asarray(prediction.map, np.float32) / 255 for prediction in predicted]
        return np.stack(maps) if len({probabilities.shape for probabilities in maps}) == 1 else maps
    return [
        [{"xyxy": box.xyxy, "label": box.label, "score": box.score, "kept": box.kept} for box in prediction.boxes]
        for prediction in predicted
    ]
