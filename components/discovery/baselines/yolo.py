"""`yolo`: Ultralytics' network and loss on our training loop. It is an optional extra, under the AGPL."""

import math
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
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.detector import Detections, rescale_boxes, suppress
from camoflow.components.discovery.tiled_detector import Tile, TiledDetector, TiledSettings
from camoflow.components.discovery.views import recoloured, view_near
from camoflow.components.errors import CamoflowError, require
from camoflow.components.imaging.boxes import corners_of
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.imaging.shapes import size_of
from camoflow.components.model import MIN_LISTED_SCORE, Batch, Example
from camoflow.components.nn.tensors import as_batch, to_device
from camoflow.components.support.hashing import log_uniform

FROM_SCRATCH = "scratch"
_MAX_BOXES = 200  # in one training image
_STRIDE = 32  # the network takes sides that are multiples of this
_NMS_IOU = 0.6
_MIN_FITTING_SHARE = 0.8  # of the network's weights, that a file must hold; those for its classes need not fit
_PADDING_GREY = 114
_SCALE_JITTER = 1.5  # a training view is up to this many times larger or smaller than detection would see it


@dataclass(frozen=True)
class YoloSettings(TiledSettings):
    weights: str = ""  # a .pt file that you trust, or "scratch"
    network: str = "yolo11n.yaml"  # which of Ultralytics' networks the weights are for
    input_side: int = 640  # larger images or tiles are shrunk to this
    epochs: int = 20
    batch_size: int = 16
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        fits_network = self.input_side > 0 and self.input_side % _STRIDE == 0
        require(fits_network, "input_side", self.input_side, f"a multiple of {_STRIDE}")


def ultralytics_module(module: str) -> Any:
    # Offline, it looks nothing up, installs nothing and sends no analytics.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    try:
        return import_module(f"ultralytics.{module}")
    except ImportError as error:
        raise CamoflowError("yolo needs Ultralytics (AGPL). In a clone of camoflow: pip install '.[yolo]'") from error


class Yolo(TiledDetector[YoloSettings]):
    Settings = YoloSettings
    training_files = ("weights",)

    def __init__(self, settings: YoloSettings) -> None:
        super().__init__(settings)
        try:
            with torch.device("cpu"):  # it measures its strides by running once
                self.network = ultralytics_module("nn.tasks").DetectionModel(settings.network, nc=1, verbose=False)
        except FileNotFoundError as error:
            raise CamoflowError(
                f"The setting 'network' is '{settings.network}'; expected one like yolo11n.yaml."
            ) from error
        self.network.args = ultralytics_module("utils").DEFAULT_CFG

    def pretrained_weights(self) -> dict[str, Path]:
        if self.settings.weights == FROM_SCRATCH:
            return {}
        file = Path(self.settings.weights).expanduser()
        require(file.is_file(), "weights", self.settings.weights, f"a .pt file, or '{FROM_SCRATCH}'")
        return {"weights": file}

    def load_pretrained(self) -> None:
        file = self.pretrained_weights().get("weights")
        if file is None:
            return
        pretrained, _ = ultralytics_module("nn.tasks").load_checkpoint(str(file))
        own_weights = self.network.state_dict()
        fitting = {
            name: weight
            for name, weight in pretrained.float().state_dict().items()
            if name in own_weights and weight.shape == own_weights[name].shape
        }
        is_same_network = len(fitting) > _MIN_FITTING_SHARE * len(own_weights)
        require(is_same_network, "network", self.settings.network, f"the network that '{file}' holds")
        self.network.load_state_dict(fitting, strict=False)

    def examples(self, data: TrainingData) -> Sequence[Example]:
        # Its loss cannot leave a region out, so all that nobody answered would become background.
        complete = [sample for sample in data.train if not sample.answers]
        if not complete:
            raise CamoflowError("yolo cannot learn from reviewed photos alone. Give it pseudo data or whole labels.")
        # It trains at the scale at which it will detect.
        longest_side = self.settings.tile_side if self.zoom else max(max(s.width, s.height) for s in complete)
        side = min(self.settings.input_side, _round_up_to_stride(longest_side))
        return [partial(self._example, tile, data.blobs, side) for tile in self.tiles_of(complete)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        padded_boxes = to_device(batch["boxes"], self.device)
        is_box = padded_boxes[..., 2] > 0  # padding has no width
        image_of_box = is_box.nonzero()[:, 0].float()
        ultralytics_batch = {
            "img": as_batch(batch["image"], self.device) / 255,
            "batch_idx": image_of_box,
            "cls": torch.zeros_like(image_of_box)[:, None],
            "bboxes": padded_boxes[is_box],
        }
        loss_terms: Tensor = self.network.loss(ultralytics_batch)[0]
        return loss_terms.sum() / len(padded_boxes)

    def detect_in_each(self, images: Sequence[Pixels]) -> list[Detections]:
        shrunk = [at_most(image, self.settings.input_side) for image in images]
        decoded, _ = self.network(as_batch([_padded_to_stride(image) for image in shrunk], self.device) / 255)
        outputs = decoded.float().cpu().numpy()
        return [self._detections(output, shrunk=shrunk[0], image=images[0]) for output in outputs]

    def _detections(self, output: Floats, *, shrunk: Pixels, image: Pixels) -> Detections:
        if getattr(self.network, "end2end", False):  # a row for each box: its corners and score
            xyxy, scores = output[:, :4], output[:, 4]
        else:  # a column for each box: its centre, size and score
            centres, sizes, scores = output[:2].T, output[2:4].T, output[4]
            xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2])
        is_listed = scores >= MIN_LISTED_SCORE
        xyxy = rescale_boxes(xyxy[is_listed], found_in=shrunk, image=image)
        return suppress(xyxy, scores[is_listed], overlap=_NMS_IOU)

    def _example(self, tile: Tile, blobs: Blobs, side: int, rng: np.random.Generator) -> Batch:
        """A view near the tile. Its boxes are centres and sizes, as shares of `side`, padded with zeros."""
        longer_side = max(size_of(tile.place))
        seen_side = min(self.settings.tile_side if self.zoom else longer_side, self.settings.input_side)
        scale = seen_side / longer_side * log_uniform(1 / _SCALE_JITTER, _SCALE_JITTER, rng)
        centre_xy = np.reshape(tile.place, (2, 2)).mean(axis=0)
        image = load_image(tile.sample, blobs)
        pixels, visible = view_near(centre_xy, image, tile.sample.boxes, scale=scale, side=side, rng=rng)

        xyxy = corners_of([box for box in visible if not box.crowd][:_MAX_BOXES])
        centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
        sizes = xyxy[:, 2:] - xyxy[:, :2]
        padded_boxes = np.zeros((_MAX_BOXES, 4), np.float32)
        padded_boxes[: len(xyxy)] = np.hstack([centres, sizes]) / side
        return {"image": recoloured(pixels, rng), "boxes": padded_boxes}


def _round_up_to_stride(length: int) -> int:
    return math.ceil(length / _STRIDE) * _STRIDE


def _padded_to_stride(image: Pixels) -> Pixels:
    """With grey below and to the right, so that boxes keep their corners."""
    height, width = image.shape[:2]
    padding = ((0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0))
    return np.pad(image, padding, constant_values=_PADDING_GREY)
