"""The images in a request to a served model. What is not plainly pixels is refused, and never guessed at."""

import base64
from typing import Any

import numpy as np

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image

_EXPECTED = (
    "Expected a list of images, each an image file (as bytes or base64), "
    "or height × width × 3 whole numbers from 0 to 255 in RGB."
)


def requested_images(request: Any) -> list[Pixels]:
    """Upright RGB images.

    Args:
        request: A batch of pixels; or one encoded file; or a list, a column or a one-key mapping of either.

    Raises:
        CamoflowError: If any part of it is not an image.
    """
    images = []
    for number, item in enumerate(_items(request), start=1):
        try:
            images.append(_decoded(item) if isinstance(item, str | bytes) else as_pixels(item))
        except UnreadableImage as error:
            raise CamoflowError(f"Image {number} of the request cannot be used: {error}. {_EXPECTED}") from error
    if not images:
        raise CamoflowError(f"The request holds no image. {_EXPECTED}")
    return images


def _items(request: Any) -> list[Any]:
    if hasattr(request, "columns"):
        request = request.to_dict("list")  # MLflow passes a table as a DataFrame
    if isinstance(request, dict):
        if len(request) != 1:
            raise CamoflowError(f"The request has {len(request)} named inputs instead of one. {_EXPECTED}")
        (request,) = request.values()
    if isinstance(request, np.ndarray) and request.ndim == 0:
        request = request.item()
    return list(request) if isinstance(request, list | tuple | np.ndarray) else [request]


def _decoded(file: str | bytes) -> Pixels:
    if isinstance(file, bytes):
        return decode_image(file)
    text = file.partition(",")[2] if file.startswith("data:") else file
    try:
        return decode_image(base64.b64decode("".join(text.split()), validate=True))
    except ValueError as error:
        raise UnreadableImage("it is text but not base64, and paths and addresses are not opened") from error


def as_pixels(item: Any) -> Pixels:
    """Height × width × 3 whole numbers from 0 to 255 as an RGB image. Anything else raises `UnreadableImage`."""
    try:
        values = np.asarray(item)
    except ValueError as error:
        raise UnreadableImage("its rows differ in length") from error
    if values.dtype.kind not in "uif":
        raise UnreadableImage("it holds something other than numbers")
    if values.ndim != 3 or values.shape[2] != 3 or values.size == 0:
        raise UnreadableImage(f"it has the shape {values.shape}")
    low, high = values.min(), values.max()
    if low >= 0 and 0 < high <= 1:
        raise UnreadableImage("its values run only from 0 to 1, so multiply them by 255 and round them")
    if not (low >= 0 and high <= 255):
        raise UnreadableImage(f"its values run from {low:g} to {high:g}")
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise UnreadableImage("its values are not whole numbers")
    return np.ascontiguousarray(values, np.uint8)
