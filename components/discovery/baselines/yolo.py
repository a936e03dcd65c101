"""`yolo`: Ultralytics' network and loss on our training loop. It is an optional extra, under the AGPL."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings, suppress
from camoflow.components.errors import CamoflowError, require
from camoflow.components.imaging.boxes import corners_of
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Pixels
from camoflow.components.model import MIN_LISTED_SCORE, Batch, Example
from camoflow.components.nn.tensors import as_batch

FROM_SCRATCH = "scratch"
_MAX_BOXES = 200
_PADDING_GREY = 114


@dataclass(frozen=True)
class YoloSettings(DetectorSettings):
    weights: str = ""  # a .pt file that you trust, or "scratch"
    network: str = "yolo11n.yaml"  # which of Ultralytics' networks the weights are for
    input_side: int = 640  # larger images are shrunk to this
    epochs: int = 20
    batch_size: int = 16
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.input_side % 32 == 0 and self.input_side > 0, "input_side", self.input_side, "a multiple of 32")


def _ultralytics(module: str) -> Any:
    # Offline, it looks nothing up, installs nothing and sends no analytics.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    try:
        return import_module(f"ultralytics.{module}")
    except ImportError as error:
        raise CamoflowError("yolo needs Ultralytics (AGPL). In a clone of camoflow: pip install '.[yolo]'") from error


class Yolo(Detector[YoloSettings]):
    Settings = YoloSettings

    def __init__(self, settings: YoloSettings) -> None:
        super().__init__(settings)
        try:
            with torch.device("cpu"):  # it measures its strides by running once
                self.network = _ultralytics("nn.tasks").DetectionModel(settings.network, nc=1, verbose=False)
        except FileNotFoundError as error:
            raise CamoflowError(
                f"The setting 'network' is '{settings.network}'; expected one like yolo11n.yaml."
            ) from error
        self.network.args = _ultralytics("utils").DEFAULT_CFG

    def pretrained_weights(self) -> dict[str, Path]:
        file = Path(self.settings.weights).expanduser()
        require(
            self.settings.weights == FROM_SCRATCH or file.is_file(),
            "weights",
            self.settings.weights,
            f"a .pt file, or '{FROM_SCRATCH}'",
        )
        return {} if self.settings.weights == FROM_SCRATCH else {"weights": file}

    def load_pretrained(self) -> None:
        for file in self.pretrained_weights().values():
            given = _ultralytics("nn.tasks").load_checkpoint(str(file))[0].float().state_dict()
            own = self.network.state_dict()
            fitting = {name: x for name, x in given.items() if name in own and x.shape == own[name].shape}
            require(len(fitting) > 0.8 * len(own), "network", self.settings.network, f"the network that '{file}' holds")
            self.network.load_state_dict(fitting, strict=False)

    def examples(self, data: TrainingData) -> Sequence[Example]:
        longest = max(max(sample.width, sample.height) for sample in data.train)
        return [
            partial(_example, s, data.blobs, min(self.settings.input_side, longest + -longest % 32)) for s in data.train
        ]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        boxes = torch.from_numpy(batch["boxes"]).to(self.device)
        present = boxes[..., 2] > 0
        images = present.nonzero()[:, 0].float()
        labels = {"batch_idx": images, "cls": torch.zeros_like(images)[:, None], "bboxes": boxes[present]}
        total: Tensor = self.network.loss({"img": as_batch(batch["image"], self.device) / 255, **labels})[0].sum()
        return total / len(boxes)

    def detect(self, image: Pixels) -> Detections:
        scaled = at_most(image, self.settings.input_side)
        padded = _pad(scaled, *(side + -side % 32 for side in scaled.shape[:2]))
        output = self.network(as_batch([padded], self.device) / 255)[0][0].float().cpu().numpy()
        if getattr(self.network, "end2end", False):
            xyxy, scores = output[:, :4], output[:, 4]
        else:
            centres, sizes, scores = output[:2].T, output[2:4].T, output[4]
            xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2])
        size = np.tile(image.shape[1::-1], 2)
        listed = scores >= MIN_LISTED_SCORE
        return suppress((xyxy[listed] * size / np.tile(scaled.shape[1::-1], 2)).clip(0, size), scores[listed], 0.6)


def _example(sample: Sample, blobs: Blobs, side: int, rng: np.random.Generator) -> Batch:
    image = at_most(load_image(sample, blobs), side)
    corners = corners_of([box for box in sample.boxes if not box.crowd][:_MAX_BOXES]) * image.shape[1] / sample.width
    if rng.random() < 0.5:
        image, corners[:, ::2] = image[:, ::-1], image.shape[1] - corners[:, 2::-2]
    boxes = np.zeros((_MAX_BOXES, 4), np.float32)
    boxes[: len(corners)] = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]) / side
    return {"image": _pad(image, side, side), "boxes": boxes}


def _pad(image: Pixels, height: int, width: int) -> Pixels:
    return np.pad(
        image, ((0, height - image.shape[0]), (0, width - image.shape[1]), (0, 0)), constant_values=_PADDING_GREY
    )
