"""`load`: a model file in your own program or notebook. It needs no workspace, MLflow or Prefect."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from camoflow.components.devices import choose_device
from camoflow.components.discovery.detector import Detector
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import overlay
from camoflow.components.imaging.images import (
    Floats,
    Pixels,
    UnreadableImage,
    decode_image,
    encode_jpeg,
    pixels_of,
    read_source,
)
from camoflow.components.imaging.requests import as_pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Prediction, predictions
from camoflow.components.model_file import ModelFile, read_model_file
from camoflow.components.scoring.thresholds import Threshold, check_threshold, kept_at

AnyImage = str | PathLike[str] | bytes | Image.Image | Pixels


class Result:
    """What a model found in one image. A notebook shows it drawn over the image."""

    def __init__(self, image: Pixels, prediction: Prediction, kinds: tuple[str, ...]) -> None:
        self.image = image  # upright RGB, which the boxes and the map refer to
        self._prediction = prediction
        self._kinds = kinds

    @property
    def boxes(self) -> list[Box]:
        """The objects that count. Each has `xyxy` in pixels, a `label` and a `score`."""
        return [box for box in self._prediction.boxes if box.kept]

    @property
    def all_boxes(self) -> list[Box]:
        """Those under the threshold too. `kept` tells them apart."""
        return list(self._prediction.boxes)

    @property
    def map(self) -> Floats | None:
        """For each pixel, the probability from 0 to 1 that it is hidden object. None from a detector."""
        return None if self._prediction.map is None else self._prediction.map.astype(np.float32) / 255

    def overlay(self) -> Image.Image:
        """The image with the boxes or the map drawn on it."""
        return Image.fromarray(overlay(self.image, self._prediction.map, self.boxes, self._kinds))

    def __repr__(self) -> str:
        height, width = self.image.shape[:2]
        with_map = "" if self._prediction.map is None else ", and a map"
        return f"<Result for a {width}×{height} image: boxes={len(self.boxes)}{with_map}>"

    def _repr_jpeg_(self) -> bytes:
        return encode_jpeg(np.asarray(self.overlay()))


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    """A model from a file. Call it on an image."""

    architecture: str
    task: str  # "boxes" or "masks"
    labels: tuple[str, ...]  # the names that a detector's boxes can have
    threshold: float | None  # a detector's own
    _file: ModelFile = field(repr=False)

    def __call__(self, image: AnyImage, threshold: Threshold | None = None) -> Result:
        """Run the model on one image.

        Args:
            image: A path, a file's bytes, a PIL image, or height × width × 3 RGB values from 0 to 255.
            threshold: The lowest score of a box that counts, in place of the detector's own; or a dict by kind.
        """
        (result,) = self.each([image], threshold)
        return result

    def each(self, images: Iterable[AnyImage], threshold: Threshold | None = None) -> Iterator[Result]:
        """A result for each image, in order. This is faster than separate calls, and reads only a little ahead."""
        if threshold is not None:
            if self.task != "boxes":
                raise CamoflowError("`threshold` is for detectors, and this model gives maps. Leave it out.")
            check_threshold(threshold, self.labels)
        kinds = self.labels if len(self.labels) > 1 else ()
        # The model reads ahead to fill a batch, so each image waits until its prediction comes.
        waiting: deque[Pixels] = deque()

        def decoded() -> Iterator[Pixels]:
            for image in images:
                pixels = _as_rgb(image)
                waiting.append(pixels)
                yield pixels

        for found in predictions(self._file.model, decoded()):
            yield Result(waiting.popleft(), Prediction(found.map, kept_at(found.boxes, threshold)), kinds)


def load(path: str | PathLike[str], device: str = "auto") -> LoadedModel:
    """Load a file that `export_model` wrote. Nothing is fetched.

    Args:
        path: The .camoflow file.
        device: "auto", "cpu", "cuda" or "cuda:1".

    Returns:
        A model to call on a path, a PIL image or an array. Its result has `boxes`, and from a camouflage
        model a `map` too.
    """
    file = read_model_file(Path(path).expanduser(), choose_device(device))
    model = file.model
    return LoadedModel(
        architecture=file.architecture,
        task=model.task,
        labels=model.settings.labels if isinstance(model, Detector) else (),
        threshold=float(model.threshold) if isinstance(model, Detector) else None,
        _file=file,
    )


def _as_rgb(image: AnyImage) -> Pixels:
    try:
        if isinstance(image, str | PathLike):
            return decode_image(read_source(Path(image).expanduser()))
        if isinstance(image, bytes):
            return decode_image(image)
        return pixels_of(image) if isinstance(image, Image.Image) else as_pixels(image)
    except UnreadableImage as error:
        which = f"'{image}'" if isinstance(image, str | PathLike) else "The image"
        raise CamoflowError(
            f"{which} cannot be used: {error}. Expected one image file, a PIL image, or height × width × 3 whole "
            "numbers from 0 to 255 in RGB. For several images, use `each`."
        ) from error
