"""The detector as counting uses it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.shapes import Box
from camoflow.components.scoring.thresholds import kept_at, threshold_of

if TYPE_CHECKING:  # torch is loaded only if there is something new to count
    from camoflow.components.model import Model
    from camoflow.components.survey.running import HasPixels

_WEAK_SHARE = 0.5  # of the threshold: a box that scores less cannot even continue a track
_SAME_THING = 0.7  # the IoU above which a box only repeats a better one, perhaps as another kind
_SAME_THING_IF_WEAK = 0.3


@dataclass(frozen=True, kw_only=True)
class Finder:
    reference: str  # what people call it
    key: str  # tells it from other detectors
    load: Callable[[], "Model[Any]"]
    thresholds: dict[str, float] | None = None  # by kind, if they replace its own

    @cached_property
    def _model(self) -> "Model[Any]":
        return self.load()

    def boxes_in[Picture: "HasPixels"](self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, tuple[Box, ...]]]:
        """Each picture with its boxes, in order."""
        from camoflow.components.survey.running import with_predictions

        for picture, prediction in with_predictions(self._model, pictures):
            yield picture, kept_at(prediction.boxes, self.thresholds)

    def worth_following(self, boxes: Sequence[Box]) -> list[Box]:
        """Of a frame's boxes, the kept ones and the near misses, with one box for each thing."""
        own_threshold = float(self._model.get_buffer("threshold"))
        likely = []
        for box in boxes:
            threshold = threshold_of(box.label, self.thresholds) or own_threshold
            if box.kept or (box.score or 0) >= _WEAK_SHARE * threshold:
                likely.append(box)
        likely.sort(key=lambda box: (box.kept, box.score or 0), reverse=True)
        corners = corners_of(likely)
        overlaps_with_better = np.tril(ious(corners, corners), k=-1).max(axis=1, initial=0)
        return [
            box
            for box, overlap in zip(likely, overlaps_with_better, strict=True)
            if overlap <= (_SAME_THING if box.kept else _SAME_THING_IF_WEAK)
        ]
