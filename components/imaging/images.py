"""Image files to pixels and back. "Decoded" always means by Pillow, with the EXIF orientation applied."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.bit_depth import ValueRange, range_to_stretch, to_eight_bits

# OpenCV's stubs erase element types, so these names carry the convention instead.
Pixels = NDArray[Any]  # uint8: height × width × RGB, or height × width for a grey map
Mask = NDArray[Any]  # bool: height × width
Floats = NDArray[Any]

MAX_PIXELS = 120_000_000
MAX_IMAGE_BYTES = 1_000_000_000
FORMAT_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in FORMAT_SUFFIXES.values() for suffix in suffixes)
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow's own warning would come before our limit. Past it, the image is refused and needs no warning.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
_open = Image.open  # Ultralytics replaces it with one that tries to install packages for a broken file


class UnreadableImage(CamoflowError):
    pass


@dataclass(frozen=True)
class Preview:
    """What a file holds, found by decoding all of it at a reduced size."""

    width: int
    height: int
    format: str
    orientation: int
    grey: Pixels
    stretched_from: ValueRange | None = None  # the values of a deep image that became black and white


def read_source(file: Path) -> bytes:
    """A user's file, or `UnreadableImage`."""
    try:
        if not file.is_file():
            raise UnreadableImage("it is a broken link or not a regular file")
        if file.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImage(f"it is larger than the limit of {MAX_IMAGE_BYTES:,} bytes")
        return file.read_bytes()
    except PermissionError as error:
        raise UnreadableImage("there is no permission to read it") from error


@contextmanager
def open_image(data: bytes) -> Iterator[Image.Image]:
    """Open lazily; whatever goes wrong while decoding becomes `UnreadableImage`."""
    formats = [name for name in FORMAT_SUFFIXES if name not in ("AVIF", "HEIF")]
    if data[4:8] == b"ftyp":
        from pillow_heif import register_heif_opener

        register_heif_opener()
        formats = ["AVIF", "HEIF"]
    try:
        with _open(io.BytesIO(data), formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("it is not an image" if data else "the file is empty") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error) as error:
        raise UnreadableImage(f"it cannot be decoded: {error}") from error


def upright(image: Image.Image) -> Image.Image:
    # Pillow turns a TIFF as it loads and then drops the tag.
    image.load()
    return turn(image, orientation_of(image))


def turn(image: Image.Image, orientation: int) -> Image.Image:
    """Apply an EXIF orientation, from 1 to 8."""
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def decode_image(data: bytes, mode: str = "RGB") -> Pixels:
    """A file's upright 8-bit pixels, in one of Pillow's modes."""
    with open_image(data) as image:
        eight_bit, _ = _upright_in_eight_bits(image, data, is_deep_colour(image))
        return np.asarray(_convert(eight_bit, mode))


def pixels_of(image: Image.Image) -> Pixels:
    """The upright 8-bit RGB pixels of an image that Pillow has opened already."""
    eight_bit, _ = _upright_in_eight_bits(image, data=b"", has_deep_colour=False)
    return np.asarray(_convert(eight_bit, "RGB"))


def preview_image(data: bytes) -> Preview:
    with open_image(data) as image:
        width, height = image.size
        # Phones append depth maps to their JPEGs, which Pillow then calls MPO.
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        image.draft("L", (64, 64))
        has_deep_colour = is_deep_colour(image)
        orientation = orientation_of(image)  # before loading, which takes a TIFF's away
        eight_bit, stretched_from = _upright_in_eight_bits(image, data, has_deep_colour)
        grey = np.asarray(_convert(eight_bit, "L"))
    if file_format != "JPEG":
        height, width = grey.shape
    elif orientation >= 5:
        width, height = height, width
    return Preview(width, height, file_format, orientation, grey, stretched_from)


def is_deep_colour(image: Image.Image) -> bool:
    """Whether an image that is not loaded yet has 16 bits for each colour, of which Pillow keeps only the top 8."""
    if image.mode != "RGB" or image.format not in ("PNG", "TIFF"):
        return False
    return any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def encode_png(pixels: Pixels) -> bytes:
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(".png", pixels)[1].tobytes()


def encode_jpeg(pixels: Pixels, quality: int = 90) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Average when shrinking, so that fine texture does not alias."""
    shrinking = width <= pixels.shape[1] and height <= pixels.shape[0]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def orientation_of(image: Image.Image) -> int:
    value = image.getexif().get(ExifTags.Base.Orientation)
    return int(value) if value in _TRANSPOSES else 1


def _upright_in_eight_bits(
    image: Image.Image, data: bytes, has_deep_colour: bool
) -> tuple[Image.Image, ValueRange | None]:
    """Also the range of values that was stretched, if one was."""
    turned = upright(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips such values instead of scaling them.
        values = np.asarray(turned)
        stretched_from = range_to_stretch(values)
        return Image.fromarray(to_eight_bits(values, stretched_from)), stretched_from
    if has_deep_colour:
        deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if deep is None or deep.shape[:2] != (turned.height, turned.width):
            return turned, None
        stretched_from = range_to_stretch(deep)
        if stretched_from:
            return Image.fromarray(to_eight_bits(deep[..., ::-1], stretched_from)), stretched_from
    return turned, None


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "P":
        image = image.convert("RGBA")  # straight to RGB, Pillow warns about a transparent palette
    return image if image.mode == mode else image.convert(mode)
