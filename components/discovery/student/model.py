"""A detector that is quick enough for video, and small enough to take away as one ONNX file.

It is too small to learn from ten examples alone. `distil` gives it a larger detector's boxes to learn from.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import mixed_precision
from camoflow.components.discovery.centres import TARGETS, centre_loss
from camoflow.components.discovery.detector import Detector
from camoflow.components.discovery.student.lessons import Lessons
from camoflow.components.discovery.student.network import BACKBONE_OPTIONS, Network
from camoflow.components.discovery.student.search import Search, zoom_for_boxes
from camoflow.components.discovery.student.settings import StudentSettings
from camoflow.components.imaging.images import Pixels
from camoflow.components.model import Batch, Example, Prediction, Stage, predict_samples
from camoflow.components.nn.tensors import as_batch, to_device
from camoflow.components.nn.timm_models import load_timm, timm_skeleton
from camoflow.components.nn.weights import locate_weights
from camoflow.components.pseudo.scale import zoom_for

_MIN_SCORE = 0.03
_MAX_CALIBRATION_PHOTOS = 200
_BACKBONE_RATE_SHARE = 0.2


class Student(Detector[StudentSettings]):
    Settings = StudentSettings
    thread_safe = True
    tells_kinds_apart = True
    zoom: Tensor

    def __init__(self, settings: StudentSettings) -> None:
        super().__init__(settings)
        self.network = Network(timm_skeleton(settings.backbone, **BACKBONE_OPTIONS), len(settings.labels))
        self.register_buffer("zoom", torch.ones(()))

    def load_pretrained(self) -> None:
        classifier = load_timm(locate_weights(self.settings.backbone, "backbone")).state_dict()
        backbone = self.network.backbone
        backbone.load_state_dict({name: classifier[name] for name in backbone.state_dict()})

    def search(self, min_score: float = _MIN_SCORE) -> Search:
        """The whole detector as one module."""
        return Search(self.network, zoom=float(self.zoom), min_score=min_score, max_overlap=self.settings.max_overlap)

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        search = self.search()
        predicted = []
        for image in images:
            with mixed_precision(self.device):
                found = search(torch.tensor(image[None], device=self.device))
            predicted.append(Prediction(boxes=self.as_boxes(*(values.cpu().numpy() for values in found))))
        return predicted

    def before_training(self, data: TrainingData) -> None:
        """Choose the zoom."""
        real_boxes = [box for photo in data.train if not photo.synthesis for box in photo.boxes if not box.crowd]
        if self.settings.zoom:
            self.zoom.fill_(self.settings.zoom)
        elif real_boxes:
            self.zoom.fill_(zoom_for_boxes(real_boxes))
        elif data.examples:
            self.zoom.fill_(zoom_for(data.examples, data.scenes))

    def training_stages(self, data: TrainingData) -> Sequence[Stage]:
        # The few held-out photos are too noisy to choose an epoch by.
        return [Stage(name="Training", make_examples=partial(self.examples, data), keeps_best=False)]

    def examples(self, data: TrainingData) -> Sequence[Example]:
        return Lessons(data, self.settings, float(self.zoom)).examples()

    def optimiser(self) -> torch.optim.Optimizer:
        """The backbone learns more slowly, so that it keeps what it knows of things in general."""
        backbone_rate = _BACKBONE_RATE_SHARE * self.settings.learning_rate
        backbone = [weight for weight in self.network.backbone.parameters() if weight.requires_grad]
        rest = [weight for name, weight in self.network.named_parameters() if not name.startswith("backbone.")]
        groups: list[dict[str, Any]] = [{"params": backbone, "lr": backbone_rate}, {"params": rest}]
        return torch.optim.AdamW(groups, lr=self.settings.learning_rate, weight_decay=0.05, fused=True)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        # A CPU trains depthwise convolutions more slowly in bfloat16.
        with torch.autocast("cpu", enabled=False):
            logits, boxes = self.network(as_batch(batch["image"], self.device))
        return centre_loss(logits, boxes, {name: to_device(batch[name], self.device) for name in TARGETS})

    def validate(self, data: TrainingData) -> dict[str, float]:
        """On the held-out photos if there are any, as pseudo images have a scale of their own."""
        photos = [sample for sample in data.validation if not sample.synthesis]
        return super().validate(replace(data, validation=photos or data.validation))

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Choose the threshold at which it counts as many objects as the photos' labels hold."""
        photos = [sample for sample in (*data.validation, *data.train) if _is_countable(sample)]
        photos = photos[:_MAX_CALIBRATION_PHOTOS]
        objects = sum(not box.crowd for photo in photos for box in photo.boxes)
        if objects:
            scores = [box.score or 0 for found in predict_samples(self, photos, data.blobs) for box in found.boxes]
            best_first = [*sorted(scores, reverse=True), *[_MIN_SCORE] * (objects + 1)]
            self.threshold.fill_((best_first[objects - 1] + best_first[objects]) / 2)
        else:
            super().calibrate(data)
        return {"threshold": float(self.threshold), "zoom": float(self.zoom)}


def _is_countable(sample: Sample) -> bool:
    """Whether it is a photo with a box for each object. A few answers alone leave most objects out."""
    return not sample.synthesis and (sample.is_model_labelled or not sample.answers)
