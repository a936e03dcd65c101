"""`exemplar`: a detector on frozen DINOv2 that learns from a few examples.

Its `Finder` proposes boxes on every level of an image pyramid, and looks at each one enlarged to move its edges. Its
`Scorer` then compares each box with the examples, with the site's other boxes, and with what people have answered.
"""

from collections.abc import Sequence
from types import MappingProxyType

import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import each_on_device
from camoflow.components.discovery.centres import TARGETS, centre_loss
from camoflow.components.discovery.detector import (
    Detector,
    best_threshold,
)
from camoflow.components.discovery.exemplar.answers import AnswerTeacher
from camoflow.components.discovery.exemplar.candidates import Candidates, Found
from camoflow.components.discovery.exemplar.finder import Finder
from camoflow.components.discovery.exemplar.references import references
from camoflow.components.discovery.exemplar.refiner import refiner_loss
from camoflow.components.discovery.exemplar.scorer import Scorer
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.thresholds import counting_threshold
from camoflow.components.discovery.exemplar.training import Training
from camoflow.components.discovery.exemplar.training_examples import unheld
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import BoxScore, score_boxes, summarise_boxes
from camoflow.components.model import Batch, Example, Prediction, Stage
from camoflow.components.nn.tensors import as_batch, to_device
from camoflow.components.pseudo.scale import box_margin, zoom_for

_STAND_IN_SCENES = 100  # training images that stand for the site when the data has no scenes


class Exemplar(Detector[ExemplarSettings]):
    Settings = ExemplarSettings
    thread_safe = True
    tells_kinds_apart = True
    learns_from_answers = True
    frozen_networks = ("backbone", "checker")
    settings_of_format_1 = MappingProxyType(
        {"tile_patches": 32, "tile_margin": 2, "refine_passes": 0, "consensus_weight": 0, "crop_border": 1}
    )

    def __init__(self, settings: ExemplarSettings) -> None:
        super().__init__(settings)
        self.finder = Finder(settings)
        self.scorer = Scorer(self.finder.crops.width, settings)

    def weights_from_format_1(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Those have a head and one crop check, and no answers."""
        renamed = self.scorer.corrections.state_dict(prefix="scorer.corrections.")
        for name, weight in weights.items():
            if name.startswith("check."):
                renamed[name.replace("check.", "scorer.checks.0.")] = weight
            else:
                renamed[name if name == "threshold" else f"finder.{name}"] = weight
        return renamed

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        found = [self.scorer.weigh(self.finder.candidates(image, self.feature_cache)) for image in images]
        return [Prediction(boxes=self.boxes_of(in_image)) for in_image in found]

    def boxes_of(self, found: Found) -> tuple[Box, ...]:
        return self.as_boxes(found.xyxy, found.scores, found.kinds)

    def before_training(self, data: TrainingData) -> None:
        """Take the framing from the examples."""
        real_boxes = [example for of_kind in references(data, self.settings.labels) for example in of_kind]
        examples = data.examples or real_boxes
        self.finder.zoom.fill_(zoom_for(examples, data.scenes))
        self.finder.margin.fill_(box_margin(examples, data.blobs))

    def training_stages(self, data: TrainingData) -> Sequence[Stage]:
        return Training(self, data).stages()

    def examples(self, data: TrainingData) -> Sequence[Example]:
        return Training(self, data).given_examples

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """The refiner's loss for a batch of its views, and the head's for a batch of windows."""
        features_bchw = unheld(batch["features"], self.device)

        def target(name: str) -> Tensor:
            return to_device(batch[name], self.device)

        if self.finder.refiner and "edges" in batch:
            edges, logits = self.finder.refiner(features_bchw)
            return refiner_loss(
                edges, logits, true_edges=target("edges"), is_object=target("is_object"), has_edges=target("has_edges")
            )
        logits, boxes = self.finder.head(features_bchw, as_batch(batch["image"], self.device))
        return centre_loss(logits, boxes, {name: target(name) for name in TARGETS})

    def validate(self, data: TrainingData) -> dict[str, float]:
        """AP50 of the head alone, as the scorer is fitted afterwards."""
        self.eval()

        def score(sample: Sample) -> BoxScore:
            framing = self.finder.framing.for_sample(sample)
            xyxy, scores = self.finder.propose(load_image(sample, data.blobs), framing, self.feature_cache)
            boxes = self.as_boxes(xyxy, scores.max(axis=1), scores.argmax(axis=1))
            return score_boxes(boxes, sample.boxes, kinds=self.settings.kinds)

        scored = list(each_on_device(score, data.validation, self.device, "Validating"))
        return {"ap50": summarise_boxes(scored).get("ap50", 0.0)}

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Fit the scorer, choose a threshold on the scenes, and learn from the real training photos' labels.

        With enough real validation boxes in completely labelled photos, the threshold is then chosen on those.
        """
        self.threshold.fill_(counting_threshold(self.survey(data), self.settings))
        figures = self.refit([sample for sample in data.train if not sample.synthesis], data.blobs)
        complete = [sample for sample in data.validation if not (sample.synthesis or sample.answers)]
        if sum(not box.crowd for sample in complete for box in sample.boxes) >= self.settings.min_validation_boxes:
            self.threshold.fill_(best_threshold(self.scored(complete, data)))
        return {"threshold": float(self.threshold), **vars(self.finder.framing), **figures}

    def refit(self, photos: Sequence[Sample], blobs: Blobs) -> dict[str, float]:
        if not photos:
            return {}
        self.eval()
        teacher = AnswerTeacher(
            finder=self.finder,
            scorer=self.scorer,
            threshold=float(self.threshold),
            blobs=blobs,
            cache=self.feature_cache,
        )
        return {"trust_in_answers": teacher.teach(photos)}

    @torch.no_grad()
    def survey(self, data: TrainingData, *, is_quick_look: bool = False) -> list[Found]:
        """Fit the scorer to the candidates in the scenes. Returns what the model now finds in each."""
        self.eval()

        def look_at(scene: Sample) -> Candidates:
            image = load_image(scene, data.blobs)
            return self.finder.candidates(image, self.feature_cache, is_quick_look=is_quick_look)

        def embedded(examples: Sequence[Sample]) -> Tensor:
            return self.finder.crops.embed_examples(examples, data.scenes, data.blobs, self.device)

        scenes = data.scenes or data.train[:_STAND_IN_SCENES]
        seen = list(each_on_device(look_at, scenes, self.device, "Looking at the scenes"))
        wanted = [embedded(of_kind[: self.settings.max_examples]) for of_kind in references(data, self.settings.labels)]
        self.scorer.fit(wanted=wanted, unwanted=embedded(data.look_alikes), scenes=seen)
        return [self.scorer.weigh(candidates) for candidates in seen]
