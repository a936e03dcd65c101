"""How `exemplar` is trained, stage by stage.

1. The head learns from the given labels. In pseudo data every real object was erased, so it then finds objects, but
   not only the requested ones.
2. The refiner learns edges from the same labels, and what is no object from the head's worst boxes in the scenes.
3. The head learns again, with the scenes as the model now labels them, and the examples in their own surroundings.
   This is repeated for each round of self-training.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import each_on_device
from camoflow.components.discovery.exemplar.candidates import Found
from camoflow.components.discovery.exemplar.refiner_examples import Lesson, refiner_examples, some_of
from camoflow.components.discovery.exemplar.thresholds import labelling_threshold
from camoflow.components.discovery.exemplar.training_examples import ExampleMaker, LabelledImage
from camoflow.components.discovery.model_labels import model_labels
from camoflow.components.imaging.boxes import corners_of, grown, ious
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Example, Stage

if TYPE_CHECKING:
    from camoflow.components.discovery.exemplar.model import Exemplar

_ROUND_EPOCH_SHARE = 2 / 3  # two short rounds count better than a long one, as the second has better labels

# The refiner's lessons, as shares of `refiner_views`.
_LABEL_SHARE = 0.5
_EXAMPLE_SHARE = 0.15
_SURE_SHARE = 0.1
_BACKGROUND_SHARE = 0.25
_MAX_REPEATS = 32  # of one true box, each time moved and turned anew
_BACKGROUND_FACTOR = 0.4  # a box that scores under this many times the threshold holds no object
_MAX_BACKGROUND_IOU = 0.1  # unless it overlaps a plausible box more than this


class Training:
    """Makes each stage's examples, and remembers what several stages need."""

    def __init__(self, model: "Exemplar", data: TrainingData) -> None:
        self.model = model
        self.settings = model.settings
        self.data = data
        self.maker = ExampleMaker(
            blobs=data.blobs,
            dino=model.finder.dino,
            device=model.device,
            cache=model.feature_cache,
            settings=model.settings,
            framing=model.finder.framing,
        )

    def stages(self) -> list[Stage]:
        stages = [Stage(name="Training", make_examples=lambda: self.given_examples)]
        if self.settings.refine_passes:
            stages.append(Stage(name="Training the refiner", make_examples=self._refiner_examples, validates=False))
        rounds = self.settings.self_training_rounds if self.data.scenes else 0
        for number in range(1, rounds + 1):
            make_examples = partial(self._self_training_examples, is_first_round=number == 1)
            epochs = math.ceil(_ROUND_EPOCH_SHARE * self.settings.epochs)
            stages.append(Stage(name=f"Self-training {number}/{rounds}", make_examples=make_examples, epochs=epochs))
        return stages

    @cached_property
    def given_examples(self) -> list[Example]:
        """Those whose labels were given: pseudo images, and windows of real images that have boxes."""
        # An answered scene teaches more once the model has labelled the rest of it.
        scenes = {scene.image for scene in self.data.scenes} if self.settings.self_training_rounds else set()
        return self.maker.from_samples(
            [sample for sample in self.data.train if not (sample.answers and sample.image in scenes)]
        )

    @cached_property
    def _first_look(self) -> list[Found]:
        """What the head and the scorer find in each scene after the first stage."""
        return self.model.survey(self.data, is_quick_look=True) if self.data.scenes else []

    def _refiner_examples(self) -> list[Example]:
        rng = np.random.default_rng(0)
        total = self.settings.refiner_views
        examples = [example for example in self.data.examples if _has_surroundings(example)]
        of_examples = some_of(self._true_boxes(examples), round(_EXAMPLE_SHARE * total), rng, _MAX_REPEATS)
        sure, background = self._guessed_boxes()
        lessons = [
            *some_of(self._true_boxes(self.data.train), round(_LABEL_SHARE * total), rng, _MAX_REPEATS),
            *of_examples,
            *some_of(sure, round(_SURE_SHARE * total), rng, max_repeats=4),
            *some_of(background, round(_BACKGROUND_SHARE * total), rng),
        ]
        assert self.model.finder.refiner is not None
        return refiner_examples(lessons, self.model.finder.refiner, self.data.blobs)

    def _true_boxes(self, samples: Sequence[Sample]) -> list[Lesson]:
        """As the user would draw them. Those that the frame of a pseudo image cuts are left out."""
        lessons = []
        for sample in samples:
            margin = self.model.finder.framing.margin if sample.synthesis else 1.0
            boxes = [box for box in sample.boxes if not box.crowd]
            if sample.synthesis:
                boxes = [box for box in boxes if min(box.xyxy) > 0 and max(box.xyxy) < sample.width]
            lessons += [Lesson(sample=sample, xyxy=xyxy) for xyxy in grown(corners_of(boxes), margin)]
        return lessons

    def _guessed_boxes(self) -> tuple[list[Lesson], list[Lesson]]:
        """The boxes in the scenes that surely hold an object, and those that surely hold none."""
        if not self._first_look:
            return [], []
        threshold = labelling_threshold(self._first_look, self.settings)
        sure, background = [], []
        for scene, found in zip(self.data.scenes, self._first_look, strict=True):
            relative_scores = found.scores / threshold
            for xyxy in found.xyxy[relative_scores >= self.settings.sure_factor]:
                sure.append(Lesson(sample=scene, xyxy=xyxy, has_edges=False))
            plausible = found.xyxy[relative_scores >= self.settings.unsure_factor]
            is_clear = ious(found.xyxy, plausible).max(axis=1, initial=0) < _MAX_BACKGROUND_IOU
            for xyxy in found.xyxy[is_clear & (relative_scores < _BACKGROUND_FACTOR)]:
                background.append(Lesson(sample=scene, xyxy=xyxy, is_object=False))
        return sure, background

    def _self_training_examples(self, *, is_first_round: bool) -> list[Example]:
        found_in_scenes = self._first_look if is_first_round else self.model.survey(self.data, is_quick_look=True)
        scenes = self._label_scenes(self._refined(found_in_scenes))
        around_examples = self.maker.around_examples(self.data.examples, scenes)
        return [*self.given_examples, *self.maker.from_images(scenes), *around_examples, *around_examples]

    def _refined(self, found_in_scenes: list[Found]) -> list[Found]:
        """A quick look at the scenes, with better corners for the boxes that will become labels."""
        refiner = self.model.finder.refiner
        if refiner is None:
            return found_in_scenes
        self.model.eval()
        lowest = self.settings.sure_factor * labelling_threshold(found_in_scenes, self.settings)

        def refine(seen: tuple[Sample, Found]) -> Found:
            scene, found = seen
            xyxy, is_sure = found.xyxy.copy(), found.scores >= lowest
            xyxy[is_sure], _ = refiner.refine(load_image(scene, self.data.blobs), xyxy[is_sure], passes=1)
            return replace(found, xyxy=xyxy)

        seen = list(zip(self.data.scenes, found_in_scenes, strict=True))
        return list(each_on_device(refine, seen, self.model.device, "Labelling the scenes"))

    def _label_scenes(self, found_in_scenes: Sequence[Found]) -> list[LabelledImage]:
        """Label the scenes, but for those whose labels are complete or are kept for validation."""
        threshold = labelling_threshold(found_in_scenes, self.settings)
        answers = {sample.image: sample.answers for sample in self.data.train if sample.answers}
        left_out = {sample.image for sample in (*self.data.train, *self.data.validation)} - set(answers)
        return [
            self._label_scene(scene, self.model.boxes_of(found), answers.get(scene.image, ()), threshold)
            for scene, found in zip(self.data.scenes, found_in_scenes, strict=True)
            if scene.image not in left_out
        ]

    def _label_scene(
        self, scene: Sample, found: Sequence[Box], answers: Sequence[Box], threshold: float
    ) -> LabelledImage:
        """Its focus is every plausible box, as false alarms have the most to teach."""
        plausible = [box for box in found if (box.score or 0) >= self.settings.min_checked_score]
        labels = model_labels(
            plausible,
            examples=[example.boxes[0] for example in self.data.examples if example.image == scene.image],
            answers=answers,
            sure_score=self.settings.sure_factor * threshold,
            unsure_score=self.settings.unsure_factor * threshold,
            has_kinds=bool(self.settings.kinds),
        )
        return LabelledImage(sample=scene, boxes=labels, focus=[*plausible, *answers])


def _has_surroundings(example: Sample) -> bool:
    """Around a cut-out or a tight crop, a view would show only a smeared border."""
    return not example.is_cut_out and max(example.width, example.height) > 1.5 * example.boxes[0].side
