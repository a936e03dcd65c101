"""A model's prediction for each photo of a survey."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Protocol

from camoflow.components.datasets.sample import identity_of
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Model, Prediction, predictions
from camoflow.components.support.hashing import content_hash
from camoflow.components.support.threads import in_threads
from camoflow.components.survey.photos import Photo, Survey

StoredBoxes = Mapping[str, tuple[Box, ...]]  # what a detector found earlier, by the identity of each photo


class HasPixels(Protocol):
    @property
    def pixels(self) -> Pixels: ...


@dataclass(frozen=True, kw_only=True)
class DecodedPhoto:
    photo: Photo
    data: bytes  # of its file
    pixels: Pixels
    identity: str


def predict_survey(
    model: Model[Any], survey: Survey, stored_boxes: StoredBoxes
) -> Iterator[tuple[DecodedPhoto, Prediction]]:
    """Each photo that can be decoded, in order. The model is not run on those that `stored_boxes` has."""
    photos = filter(None, in_threads(partial(_decode, survey), survey))
    for is_stored, neighbours in groupby(photos, key=lambda decoded: decoded.identity in stored_boxes):
        if is_stored:
            for decoded in neighbours:
                yield decoded, Prediction(boxes=stored_boxes[decoded.identity])
        else:
            yield from with_predictions(model, neighbours)


def with_predictions[Picture: HasPixels](
    model: Model[Any], pictures: Iterable[Picture]
) -> Iterator[tuple[Picture, Prediction]]:
    """The model reads ahead to fill a batch, so each picture waits in a queue until its prediction comes."""
    waiting: deque[Picture] = deque()

    def pixels_of_pictures() -> Iterator[Pixels]:
        for picture in pictures:
            waiting.append(picture)
            yield picture.pixels

    for prediction in predictions(model, pixels_of_pictures()):
        yield waiting.popleft(), prediction


def _decode(survey: Survey, photo: Photo) -> DecodedPhoto | None:
    try:
        data = photo.read()
        pixels = decode_image(data)
    except UnreadableImage as error:
        survey.set_aside(photo.file_name, error)
        return None
    return DecodedPhoto(photo=photo, data=data, pixels=pixels, identity=identity_of(content_hash(data)))
