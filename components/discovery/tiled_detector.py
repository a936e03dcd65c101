"""What `odr` and the methods that it is compared with share: they can look at an image tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import on_device
from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings, suppress
from camoflow.components.discovery.tiles import from_tile, tile_places
from camoflow.components.errors import require, require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.imaging.shapes import Rectangle, slices
from camoflow.components.metrics.boxes import BoxScore, score_boxes
from camoflow.components.pseudo.scale import zoom_for
from camoflow.components.support.threads import batches

_TILES_AT_ONCE = 16
_MAX_OVERLAP = 0.3  # boxes with a higher IoU are one object, seen in two tiles


@dataclass(frozen=True)
class TiledSettings(DetectorSettings):
    # How much the finest tiles are enlarged; with 0 there are none. By default the request decides, if there is one.
    zoom: float | None = None
    tile_side: int = 224  # in pixels, once enlarged

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.zoom or 0.02 <= self.zoom <= 4, "zoom", self.zoom, "a number from 0.02 to 4, or 0")
        require_between(self, tile_side=(32, 2048))


@dataclass(frozen=True)
class Tile:
    """A part of a stored image."""

    sample: Sample
    place: Rectangle

    def pixels(self, blobs: Blobs, side: int) -> Pixels:
        return resize(load_image(self.sample, blobs)[slices(self.place)], side, side)


class TiledDetector[SettingsType: TiledSettings](Detector[SettingsType]):
    """A subclass gives `detect_in_each` in place of `detect`."""

    zoom: Tensor

    def __init__(self, settings: SettingsType) -> None:
        super().__init__(settings)
        self.register_buffer("zoom", torch.tensor(float(settings.zoom or 0)))

    def detect_in_each(self, images: Sequence[Pixels]) -> list[Detections]:
        """What `detect` gives, for tiles or whole images of one size."""
        raise NotImplementedError

    def detect(self, image: Pixels) -> Detections:
        return self._detect_at(image, float(self.zoom))

    def before_training(self, data: TrainingData) -> None:
        if self.settings.zoom is None and data.examples:
            self.zoom.fill_(zoom_for(data.examples, data.scenes))

    def tiles_of(self, samples: Sequence[Sample]) -> list[Tile]:
        """The parts that `detect` would look at. Training sees the same."""
        return [
            Tile(sample, place)
            for sample in samples
            for place in self._places(sample.width, sample.height, self.zoom_of(sample))
        ]

    def zoom_of(self, sample: Sample) -> float:
        """A pseudo image was made at the request's scale, and is not enlarged again."""
        zoom = float(self.zoom)
        return 1.0 if zoom and sample.synthesis else zoom

    def scored(self, samples: Sequence[Sample], data: TrainingData) -> list[BoxScore]:
        def score(sample: Sample) -> BoxScore:
            found = self._detect_at(load_image(sample, data.blobs), self.zoom_of(sample))
            return score_boxes(self.as_boxes(*found), sample.boxes)

        self.eval()
        return list(on_device(lambda batch: map(score, batch), samples, self.device, in_lanes=self.thread_safe))

    def weights_from_format_1(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return weights | {"zoom": torch.zeros(())}

    def _places(self, width: int, height: int, zoom: float) -> list[Rectangle]:
        return tile_places(width, height, self.settings.tile_side / zoom) if zoom else [(0, 0, width, height)]

    def _detect_at(self, image: Pixels, zoom: float) -> Detections:
        if not zoom:
            return self.detect_in_each([image])[0]
        height, width = image.shape[:2]
        side = self.settings.tile_side
        found = []
        for places in batches(self._places(width, height, zoom), _TILES_AT_ONCE):
            tiles = [resize(image[slices(place)], side, side) for place in places]
            for place, in_tile in zip(places, self.detect_in_each(tiles), strict=True):
                found.append(from_tile(in_tile, place, side=side, image_size_wh=(width, height)))
        xyxy, scores = (np.concatenate(of_all_tiles) for of_all_tiles in zip(*found, strict=True))
        return suppress(xyxy, scores, _MAX_OVERLAP)
