"""`exemplar`: a centre head on frozen DINOv2, a check of each box against the examples, and self-training.

Round 1 learns from pseudo data, in which every real object was erased. So it finds objects, but not only the
requested one. Round 2 adds the real scenes, labelled by round 1 and the crop check where those two are sure.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import each_on_device, fast_dtype, mixed_precision
from camoflow.components.dino import FrozenDino, dino_width
from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings, best_threshold
from camoflow.components.discovery.exemplar.centre_head import STRIDE, CentreHead, centre_loss, peaks, targets
from camoflow.components.discovery.exemplar.crop_check import CropCheck, crop, embed, embed_examples
from camoflow.components.discovery.exemplar.proposals import grown, merge, natural_break, without_parts
from camoflow.components.discovery.exemplar.windows import SIDE, Window, cut_windows
from camoflow.components.errors import CamoflowError, require_between
from camoflow.components.imaging.boxes import areas, corners_of, ious
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import BoxScore, score_boxes, summarise_boxes
from camoflow.components.model import MIN_LISTED_SCORE, Batch, Example
from camoflow.components.nn.tensors import as_batch
from camoflow.components.pseudo.pyramid import DEPTHS, Level, levels
from camoflow.components.pseudo.request import zoom_for
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import track
from camoflow.components.support.threads import Result

_MIN_PROPOSAL = 0.04
_MIN_CHECKED = 0.15
_MAX_CHECKED = 300
_UNCHECKED = 0.22  # the factor for a proposal too weak to be worth checking
_LARGE = 150  # in a level's pixels; a larger object is left to a coarser level
_SMALL = 36  # and a smaller one to a finer level
_MAX_EXAMPLES = 128
_BELOW_THE_BREAK = 0.85  # the lower group holds the faint objects too
_MIN_THRESHOLD = 0.27  # so that scenes with nothing in them give nothing
_MIN_REAL_VALIDATION_BOXES = 20
_SURE, _UNSURE = 1.25, 0.75  # of the threshold: above the first is an object, and below the second background


@dataclass(frozen=True)
class ExemplarSettings(DetectorSettings):
    backbone: str = "facebook/dinov2-small"
    checker: str = "facebook/dinov2-base"  # looks at each proposed box, enlarged
    epochs: int = 8  # in each round
    batch_size: int = 16
    learning_rate: float = 3e-3
    self_training_rounds: int = 1
    real_windows: int = 800  # cut from real images, for each round that has any

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, self_training_rounds=(0, 10), real_windows=(16, 20_000))


class Exemplar(Detector[ExemplarSettings]):
    Settings = ExemplarSettings
    thread_safe = True
    frozen_networks = ("backbone", "checker")
    zoom: Tensor
    margin: Tensor  # how much larger than its object the user draws a box

    def __init__(self, settings: ExemplarSettings) -> None:
        super().__init__(settings)
        self.dino, self.checker = FrozenDino(settings.backbone, DEPTHS), FrozenDino(settings.checker, (1.0,))
        self.head = CentreHead(dino_width(settings.backbone) * len(DEPTHS)).to(memory_format=torch.channels_last)
        self.check = CropCheck(dino_width(settings.checker))
        self.register_buffer("zoom", torch.ones(()))
        self.register_buffer("margin", torch.ones(()))

    def detect(self, image: Pixels) -> Detections:
        proposed = self._propose(image, float(self.zoom), float(self.margin))
        return self._checked(proposed, self._embed(image, proposed))

    def rounds(self, data: TrainingData) -> Iterator[Sequence[Example]]:
        self._measure_examples(_examples_of(data), data.blobs)
        pseudo = [sample for sample in data.train if _is_one_window(sample)]
        labelled = [(sample, sample.boxes, sample.boxes) for sample in data.train if not _is_one_window(sample)]
        if self.feature_cache:
            self._each(lambda sample: self._pseudo_window(sample, data.blobs).boxes, pseudo, "Encoding")
        examples: list[Example] = [partial(self._pseudo_example, sample, data.blobs) for sample in pseudo]
        examples += self._real_examples(labelled, data.blobs)
        yield examples
        known = {sample.image for sample in (*data.train, *data.validation)}
        for _ in range(self.settings.self_training_rounds if data.scenes else 0):
            detections = self._survey(data)
            # Labels need a stricter cut than a count does: one among the plausible boxes only.
            self.threshold.fill_(max(_BELOW_THE_BREAK * _break_in(detections, _MIN_CHECKED), _MIN_THRESHOLD))
            found = zip(data.scenes, detections, strict=True)
            guessed = [
                (scene, *self._guess_labels(scene, seen, data)) for scene, seen in found if scene.image not in known
            ]
            yield [*examples, *self._real_examples(guessed, data.blobs)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        features = torch.from_numpy(batch["features"]).view(torch.bfloat16).to(self.device, fast_dtype(self.device))
        logits, boxes = self.head(features.permute(0, 3, 1, 2), as_batch(batch["image"], self.device))
        wanted = {key: torch.from_numpy(batch[key]).to(self.device) for key in batch.keys() - {"features", "image"}}
        return centre_loss(logits, boxes, wanted)

    def validate(self, data: TrainingData) -> dict[str, float]:
        """Of the head alone, as the crop check is fitted afterwards."""
        self.eval()

        def score(sample: Sample) -> BoxScore:
            scale = (1.0, 1.0) if sample.synthesis else (float(self.zoom), float(self.margin))
            return score_boxes(self.as_boxes(*self._propose(load_image(sample, data.blobs), *scale)), sample.boxes)

        return {"ap50": summarise_boxes(self._each(score, data.validation, "Validating")).get("ap50", 0.0)}

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """The threshold is where the scenes' scores part in two, unless there are enough real boxes to choose it on."""
        found = self._survey(data)
        # The strict break suits cluttered scenes. In clean ones it falls between real objects, and the other does not.
        breaks = (_BELOW_THE_BREAK * _break_in(found, _MIN_CHECKED), _break_in(found, MIN_LISTED_SCORE))
        self.threshold.fill_(max(sum(breaks) / 2, _MIN_THRESHOLD))
        real = [sample for sample in data.validation if not sample.synthesis]
        if sum(not box.crowd for sample in real for box in sample.boxes) >= _MIN_REAL_VALIDATION_BOXES:
            self.threshold.fill_(best_threshold(self.scored(real, data)))
        return {"threshold": float(self.threshold), "zoom": float(self.zoom), "margin": float(self.margin)}

    def _each(self, work: Callable[[Sample], Result], samples: Sequence[Sample], description: str) -> list[Result]:
        return list(each_on_device(work, samples, self.device, description))

    def _pyramid(self, image: Pixels, zoom: float) -> list[Level]:
        return list(levels(image, zoom, self.dino, self.device, self.feature_cache))

    @torch.no_grad()
    def _propose(self, image: Pixels, zoom: float, margin: float) -> Detections:
        pyramid, size = self._pyramid(image, zoom), np.tile(image.shape[1::-1], 2)
        found, scores = [], []
        for number, level in enumerate(pyramid):
            with mixed_precision(self.device):
                logits, boxes = self.head(level.features_chw[None], as_batch([level.pixels], self.device))
            xyxy, score = peaks(logits[0], boxes[0], _MIN_PROPOSAL)
            sides = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1)
            suits = ((sides <= _LARGE) | (number == len(pyramid) - 1)) & ((sides >= _SMALL) | (number == 0))
            found.append((grown(xyxy[suits], margin) * size / np.tile(level.pixels.shape[1::-1], 2)).clip(0, size))
            scores.append(score[suits])
        return merge(np.concatenate(found), np.concatenate(scores))

    def _embed(self, image: Pixels, proposed: Detections) -> Tensor:
        """Of the proposals that are worth checking, which are the first."""
        worthwhile = proposed[0][proposed[1] >= _MIN_CHECKED][:_MAX_CHECKED]
        return embed([crop(image, xyxy) for xyxy in worthwhile], self.checker, self.device)

    def _checked(self, proposed: Detections, embeddings: Tensor) -> Detections:
        xyxy, scores = proposed
        factors = np.pad(self.check(embeddings), (0, len(scores) - len(embeddings)), constant_values=_UNCHECKED)
        return xyxy, without_parts(xyxy, scores * factors)

    @torch.no_grad()
    def _survey(self, data: TrainingData) -> list[Detections]:
        """Fit the crop check to what the head proposes in the scenes; return what is found."""
        self.eval()

        def look_at(scene: Sample) -> tuple[Detections, Tensor]:
            image = load_image(scene, data.blobs)
            proposed = self._propose(image, float(self.zoom), float(self.margin))
            return proposed, self._embed(image, proposed)

        proposals = self._each(look_at, data.scenes or data.train[:100], "Looking at the scenes")
        references = (
            embed_examples(part, data.scenes, data.blobs, self.checker, self.device)
            for part in (_examples_of(data), data.look_alikes)
        )
        self.check.fit(next(references), next(references), torch.cat([embeddings for _, embeddings in proposals]))
        return [self._checked(*proposal) for proposal in proposals]

    def _guess_labels(self, scene: Sample, found: Detections, data: TrainingData) -> tuple[list[Box], list[Box]]:
        """The scene's labels, with what is unsure as crowds; and the places worth a look, false alarms included."""
        shown = [box for box in self.as_boxes(*found) if (box.score or 0) >= _MIN_CHECKED]
        given = [example.boxes[0] for example in data.examples if example.image == scene.image]
        new = [box for box in shown if not (ious(corners_of([box]), corners_of(given)) > 0.3).any()]
        relative = [(box, (box.score or 0) / float(self.threshold)) for box in new]
        return [*given, *(replace(box, crowd=share < _SURE) for box, share in relative if share >= _UNSURE)], shown

    def _measure_examples(self, examples: Sequence[Sample], blobs: Blobs) -> None:
        self.zoom.fill_(zoom_for(examples))
        cut_out = [example for example in examples if example.mask]
        if cut_out:
            tight: Floats = np.array([bounding_box(load_mask(example, blobs)) for example in cut_out])
            drawn = corners_of([example.boxes[0] for example in cut_out])
            self.margin.fill_(float(np.exp(np.log(areas(drawn) / areas(tight)).mean() / 2).clip(1, 1.3)) * 1.03)

    def _pseudo_window(self, sample: Sample, blobs: Blobs) -> Window:
        (level,) = self._pyramid(load_image(sample, blobs), 1)
        return Window(level.pixels, level.features_chw, sample.boxes)

    def _pseudo_example(self, sample: Sample, blobs: Blobs, rng: np.random.Generator) -> Batch:
        return _as_example(self._pseudo_window(sample, blobs), rng)

    def _real_examples(
        self, images: Sequence[tuple[Sample, Sequence[Box], Sequence[Box]]], blobs: Blobs
    ) -> list[Example]:
        """Windows from each image, given its labels and the places to favour."""
        rng = np.random.default_rng(0)
        # A few corrected images must not be repeated until they drown the rest.
        total = min(self.settings.real_windows, 40 * len(images))
        counts = rng.permutation([len(range(number, total, len(images))) for number in range(len(images))])
        examples: list[Example] = []
        for (sample, boxes, focus), count in zip(track(images, "Cutting windows"), counts.tolist(), strict=True):
            if count:
                zoom, margin = (1.0, 1.0) if sample.synthesis else (float(self.zoom), float(self.margin))
                corners = grown(corners_of(boxes), 1 / margin).tolist()
                tight = [
                    box if box.crowd else replace(box, xyxy=tuple(xyxy))
                    for box, xyxy in zip(boxes, corners, strict=True)
                ]
                pyramid = self._pyramid(load_image(sample, blobs), zoom)
                windows = cut_windows(pyramid, (sample.width, sample.height), tight, focus, count, rng)
                examples += [partial(_as_example, window) for window in windows]
        return examples


def _break_in(found: Sequence[Detections], lowest: float) -> float:
    scores = np.concatenate([scores for _, scores in found])
    return natural_break(scores[scores >= lowest])


def _is_one_window(sample: Sample) -> bool:
    return sample.synthesis is not None and sample.width == sample.height == SIDE


def _examples_of(data: TrainingData) -> list[Sample]:
    """The request's examples, and after them any real boxes."""
    real = (replace(s, boxes=(box,)) for s in data.train if not s.synthesis for box in s.boxes if not box.crowd)
    examples = [*data.examples, *sorted(real, key=lambda example: digest(example.image, example.boxes[0].xyxy))]
    if not examples:
        raise CamoflowError("The training images hold no box with this label, so there is nothing to learn.")
    return examples[:_MAX_EXAMPLES]


def _as_example(window: Window, rng: np.random.Generator) -> Batch:
    # NumPy has no bfloat16, so the features travel as its bits.
    features = window.features_chw.permute(1, 2, 0).to("cpu", torch.bfloat16).view(torch.int16).numpy()
    return {"image": window.pixels, "features": features, **targets(window.boxes, SIDE // STRIDE)}
