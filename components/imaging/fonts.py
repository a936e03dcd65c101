"""Writing users' own words, such as file names and labels, on pictures."""

from functools import cache
from importlib.metadata import distribution

from PIL import ImageFont

_NEVER_A_CHARACTER = "\U0010ffff"


@cache
def wide_font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font has only Latin letters, and Matplotlib ships a wider one."""
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), size)


def writable(text: str) -> str:
    """A character that `wide_font` lacks is written as its code, because a row of empty boxes would name nothing."""
    return "".join(character if _has_glyph(character) else ascii(character)[1:-1] for character in text)


@cache
def _has_glyph(character: str) -> bool:
    font = wide_font(20)
    return bytes(font.getmask(character)) != bytes(font.getmask(_NEVER_A_CHARACTER))
