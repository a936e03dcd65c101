"""What every model is: a network that explains its own training and turns images into predictions."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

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

MIN_LISTED_SCORE = 0.01

Batch = dict[str, Any]  # each key holds the examples' arrays, stacked
Example = Callable[[np.random.Generator], Batch]  # loads and augments one training example


@dataclass(frozen=True)
class ModelSettings:
    backbone: str = ""  # a hub id or a folder
    epochs: int = 10
    batch_size: int = 8
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        require_between(self, epochs=(1, 100_000), batch_size=(1, 4096), learning_rate=(1e-9, 10))


@dataclass(frozen=True)
class Prediction:
    map: Pixels | None = None  # probabilities in 0-255 at the image's size, never stretched
    boxes: tuple[Box, ...] = ()


SettingsType = TypeVar("SettingsType", bound=ModelSettings)


class Model(nn.Module, Generic[SettingsType]):
    """Construction is cheap and leaves the weights random; `load_pretrained` or a checkpoint fills them."""

    task: ClassVar[Literal["masks", "boxes"]]
    Settings: type[SettingsType]
    needs_training: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = False  # whether `predict` may run on several images at once
    # The settings that name pretrained networks which predicting needs, but which are not among the module's weights.
    frozen_networks: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: SettingsType) -> None:
        super().__init__()
        self.settings = settings
        self.feature_cache: Path | None = None
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_buffer("anchor").device

    def placed_on(self, device: torch.device) -> Self:
        return self.to(device)

    def compile_training(self) -> None:
        """Called before a long training, if the user has allowed compilation."""

    def pretrained_weights(self) -> dict[str, Path]:
        """Where the weights of each setting that names some are. Fetches them, so that missing ones fail early."""
        names = dict.fromkeys(("backbone", *self.frozen_networks))
        return {name: locate_weights(source, name) for name in names if (source := getattr(self.settings, name))}

    def settings_fingerprint(self) -> str:
        """Stands for the settings, with each pretrained network by its content instead of its name."""
        networks = {setting: pretrained_fingerprint(folder) for setting, folder in self.pretrained_weights().items()}
        return digest(asdict(self.settings) | networks)

    def load_pretrained(self) -> None:
        """Fill the backbone before training."""

    def for_saving(self, scratch: Path) -> Self:
        """The model that a checkpoint should hold. It may keep files in `scratch` until it is saved."""
        return self

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        """Called through `predictions`."""
        raise NotImplementedError

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """One epoch."""
        raise NotImplementedError

    def rounds(self, data: TrainingData) -> Iterable[Sequence[Example]]:
        """The examples of each round of training. A generator can make them with what the last round learned."""
        return [self.examples(data)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """`progress` runs from 0 to 1 over training."""
        raise NotImplementedError

    def validate(self, data: TrainingData) -> dict[str, float]:
        """Figures on the validation split. The first chooses the checkpoint, and higher is better."""
        raise NotImplementedError

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Choose thresholds for the chosen checkpoint, and return what is worth logging."""
        return {}

    def optimiser(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trainable, self.settings.learning_rate, weight_decay=0.05)

    def rate_factor(self, step: int, steps: int) -> float:
        """Scales the learning rate: a short warm-up, then a cosine."""
        return min(1.0, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

    def updates(self, batch: Batch) -> Iterable[Batch]:
        """The optimiser takes one step for each of these."""
        return [batch]


def predictions(model: Model[Any], images: Iterable[Pixels]) -> Iterator[Prediction]:
    """The one path from a model to its predictions."""
    model.eval()
    return on_device(model.predict, images, model.device, model.thread_safe)


def predict_samples(model: Model[Any], samples: Iterable[Sample], blobs: Blobs) -> Iterator[Prediction]:
    return predictions(model, in_threads(lambda sample: load_image(sample, blobs), samples))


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
