"""`exemplar`: a centre head on frozen DINOv2, a check of each box against the examples, and self-training.

To detect, the head proposes boxes on every level of an image pyramid, and the crop check then rescores them.

Training has two kinds of stage. The first learns from pseudo data, in which every real object was erased. So it
finds objects, but not only the requested one. Self-training then adds the real scenes, labelled by the model itself
where it is sure.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import each_on_device, fast_dtype, mixed_precision
from camoflow.components.dino import FrozenDino, dino_width
from camoflow.components.discovery.detector import Detections, Detector, best_threshold, rescale_boxes
from camoflow.components.discovery.exemplar.centre_head import TARGETS, CentreHead, centre_loss, peaks
from camoflow.components.discovery.exemplar.crop_check import CropCheck
from camoflow.components.discovery.exemplar.crops import CropEmbedder
from camoflow.components.discovery.exemplar.proposals import demote_parts, grown, merge
from camoflow.components.discovery.exemplar.references import Framing, box_margin, reference_examples
from camoflow.components.discovery.exemplar.self_labelling import label_scene
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.thresholds import counting_threshold, labelling_threshold
from camoflow.components.discovery.exemplar.training_examples import ExampleMaker, LabelledImage
from camoflow.components.imaging.images import Pixels
from camoflow.components.metrics.boxes import BoxScore, score_boxes, summarise_boxes
from camoflow.components.model import Batch, Example, Stage
from camoflow.components.nn.tensors import as_batch
from camoflow.components.pseudo.pyramid import DEPTHS, levels
from camoflow.components.pseudo.scale import zoom_for

_STAND_IN_SCENES = 100  # training images that stand for the site when the data has no scenes


class Exemplar(Detector[ExemplarSettings]):
    Settings = ExemplarSettings
    thread_safe = True
    tells_kinds_apart = True
    frozen_networks = ("backbone", "checker")
    # The two parts of `framing`, as buffers so that they are saved with the weights.
    zoom: Tensor
    margin: Tensor

    def __init__(self, settings: ExemplarSettings) -> None:
        super().__init__(settings)
        self.dino = FrozenDino(settings.backbone, DEPTHS)
        self.crops = CropEmbedder(settings)
        self.head = CentreHead(dino_width(settings.backbone) * len(DEPTHS)).to(memory_format=torch.channels_last)
        self.check = CropCheck(self.crops.width, settings)
        self.register_buffer("zoom", torch.ones(()))
        self.register_buffer("margin", torch.ones(()))

    @property
    def framing(self) -> Framing:
        """How the model looks at real images."""
        return Framing(zoom=float(self.zoom), margin=float(self.margin))

    def detect(self, image: Pixels) -> Detections:
        proposals = self._propose(image, self.framing)
        return self._rescore(proposals, self._embed(image, proposals))

    def before_training(self, data: TrainingData) -> None:
        """Take the framing from the examples."""
        examples = reference_examples(data, self.settings.max_examples)
        self.zoom.fill_(zoom_for(examples))
        self.margin.fill_(box_margin(examples, data.blobs))

    def training_stages(self, data: TrainingData) -> Sequence[Stage]:
        """One stage on the given labels. Then, if there are scenes, one for each round of self-training."""
        given_examples = cache(partial(self.examples, data))  # every stage has them, and they are slow to make
        stages = [Stage(name="Training", make_examples=given_examples)]
        rounds = self.settings.self_training_rounds if data.scenes else 0
        for number in range(1, rounds + 1):
            make_examples = partial(self._self_training_examples, data, given_examples)
            stages.append(Stage(name=f"Self-training {number}/{rounds}", make_examples=make_examples))
        return stages

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """The examples whose labels were given: pseudo images, and windows of real images that have boxes."""
        return self._example_maker(data).from_samples(data.train)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        features_bhwc = torch.from_numpy(batch["features"]).view(torch.bfloat16)
        features_bchw = features_bhwc.to(self.device, fast_dtype(self.device)).permute(0, 3, 1, 2)
        logits, boxes = self.head(features_bchw, as_batch(batch["image"], self.device))
        targets = {name: torch.from_numpy(batch[name]).to(self.device) for name in TARGETS}
        return centre_loss(logits, boxes, targets)

    def validate(self, data: TrainingData) -> dict[str, float]:
        """AP50 of the head alone, as the crop check is fitted afterwards."""
        self.eval()

        def score(sample: Sample) -> BoxScore:
            xyxy, scores = self._propose(load_image(sample, data.blobs), self.framing.for_sample(sample))
            return score_boxes(self.as_boxes(xyxy, scores), sample.boxes)

        scored = list(each_on_device(score, data.validation, self.device, "Validating"))
        return {"ap50": summarise_boxes(scored).get("ap50", 0.0)}

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Fit the crop check, and choose the threshold: on real boxes if there are enough, else on the scenes."""
        found_in_scenes = self._fit_check_and_detect(data)
        real_samples = [sample for sample in data.validation if not sample.synthesis]
        real_boxes = sum(not box.crowd for sample in real_samples for box in sample.boxes)
        if real_boxes >= self.settings.min_validation_boxes:
            self.threshold.fill_(best_threshold(self.scored(real_samples, data)))
        else:
            self.threshold.fill_(counting_threshold(found_in_scenes, self.settings))
        return {"threshold": float(self.threshold), "zoom": float(self.zoom), "margin": float(self.margin)}

    def _self_training_examples(
        self, data: TrainingData, given_examples: Callable[[], Sequence[Example]]
    ) -> list[Example]:
        """The given examples, and windows of the scenes as the model now labels them."""
        labelled_scenes = self._label_scenes(data)
        return [*given_examples(), *self._example_maker(data).from_images(labelled_scenes)]

    def _label_scenes(self, data: TrainingData) -> list[LabelledImage]:
        """Fit the crop check and the threshold to the head as it is, and label the scenes that have no boxes."""
        found_in_scenes = self._fit_check_and_detect(data)
        self.threshold.fill_(labelling_threshold(found_in_scenes, self.settings))
        already_labelled = {sample.image for sample in (*data.train, *data.validation)}
        return [
            label_scene(
                scene,
                found=self.as_boxes(*found),
                examples=data.examples,
                threshold=float(self.threshold),
                settings=self.settings,
            )
            for scene, found in zip(data.scenes, found_in_scenes, strict=True)
            if scene.image not in already_labelled
        ]

    def _example_maker(self, data: TrainingData) -> ExampleMaker:
        return ExampleMaker(
            blobs=data.blobs,
            dino=self.dino,
            device=self.device,
            cache=self.feature_cache,
            framing=self.framing,
            max_windows=self.settings.real_windows,
        )

    @torch.no_grad()
    def _fit_check_and_detect(self, data: TrainingData) -> list[Detections]:
        """Fit the crop check to what the head proposes in the scenes. Returns what `detect` now finds in each."""
        self.eval()

        def propose_and_embed(scene: Sample) -> tuple[Detections, Tensor]:
            image = load_image(scene, data.blobs)
            proposals = self._propose(image, self.framing)
            return proposals, self._embed(image, proposals)

        scenes = data.scenes or data.train[:_STAND_IN_SCENES]
        seen = list(each_on_device(propose_and_embed, scenes, self.device, "Looking at the scenes"))
        examples = reference_examples(data, self.settings.max_examples)
        self.check.fit(
            wanted=self.crops.embed_examples(examples, data.scenes, data.blobs, self.device),
            unwanted=self.crops.embed_examples(data.look_alikes, data.scenes, data.blobs, self.device),
            site=torch.cat([embeddings for _, embeddings in seen]),
        )
        return [self._rescore(proposals, embeddings) for proposals, embeddings in seen]

    @torch.no_grad()
    def _propose(self, image: Pixels, framing: Framing) -> Detections:
        """The head's boxes from all levels of the pyramid, merged, best first."""
        pyramid = list(levels(image, framing.zoom, self.dino, self.device, self.feature_cache))
        all_xyxy, all_scores = [], []
        for level in pyramid:
            with mixed_precision(self.device):
                logits, boxes = self.head(level.features_chw[None], as_batch([level.pixels], self.device))
            xyxy, scores = peaks(logits[0], boxes[0], self.settings.min_proposal_score)

            # Each level answers for objects of its own size. The two outer ones also take what lies beyond them.
            smallest = 0 if level is pyramid[0] else self.settings.min_level_side
            largest = np.inf if level is pyramid[-1] else self.settings.max_level_side
            sides = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1)
            suits_level = (sides >= smallest) & (sides <= largest)

            as_drawn = grown(xyxy[suits_level], framing.margin)
            all_xyxy.append(rescale_boxes(as_drawn, found_in=level.pixels, image=image))
            all_scores.append(scores[suits_level])
        return merge(
            np.concatenate(all_xyxy),
            np.concatenate(all_scores),
            merge_iou=self.settings.merge_iou,
            vote_iou=self.settings.vote_iou,
        )

    def _embed(self, image: Pixels, proposals: Detections) -> Tensor:
        """Embeddings of the proposals that are worth checking. Those are the first, as the best come first."""
        xyxy, scores = proposals
        worth_checking = xyxy[scores >= self.settings.min_checked_score][: self.settings.max_checked_boxes]
        return self.crops.embed_boxes(image, worth_checking, self.device)

    def _rescore(self, proposals: Detections, embeddings: Tensor) -> Detections:
        """Scale each proposal's score by the crop check's opinion of its embedding."""
        xyxy, scores = proposals
        unchecked = len(scores) - len(embeddings)
        factors = np.pad(self.check(embeddings), (0, unchecked), constant_values=self.settings.unchecked_factor)
        return xyxy, demote_parts(xyxy, scores * factors)
