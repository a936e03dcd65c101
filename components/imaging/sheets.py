"""Several pictures as one, with captions and a key to their colours."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from camoflow.components.imaging.drawing import Colour
from camoflow.components.imaging.fonts import wide_font, writable
from camoflow.components.imaging.images import Pixels, resize

Key = Mapping[str, Colour]  # what each colour means

_GAP = 6
_INK = (30, 30, 30)


def contact_sheet(
    pictures: Sequence[Pixels], columns: int, cell: int = 256, captions: Sequence[str] = (), key: Key | None = None
) -> Pixels:
    """Lay pictures out in rows.

    Args:
        pictures: At least one. Each keeps its shape.
        columns: How many go in a row.
        cell: The longer side of each, in pixels.
        captions: One for each picture, or none. A caption may have several lines, and a long line loses its middle.
        key: Written above the pictures.
    """
    font = wide_font(min(max(11, cell // 28), 22))
    line_height = round(1.4 * font.size)
    scaled = [_scaled(picture, cell) for picture in pictures]
    picture_height = max(picture.height for picture in scaled)
    caption_lines = max((len(caption.splitlines()) for caption in captions), default=0)
    pitch_x, pitch_y = cell + _GAP, picture_height + caption_lines * line_height + 2 * _GAP
    width = columns * pitch_x + _GAP
    rows = -(-len(pictures) // columns)

    key_places = _lay_out_key(key or {}, font, width, line_height)
    key_height = max((y + line_height + _GAP for _, y in key_places.values()), default=_GAP)
    sheet = Image.new("RGB", (width, key_height + rows * pitch_y), "white")
    draw = ImageDraw.Draw(sheet)
    for meaning, colour in (key or {}).items():
        x, y = key_places[meaning]
        draw.rectangle((x, y + 1, x + font.size, y + 1 + font.size), fill=colour, outline=_INK)
        draw.text((x + line_height, y), meaning, fill=_INK, font=font)

    for number, picture in enumerate(scaled):
        row, column = divmod(number, columns)
        left, top = _GAP + column * pitch_x, key_height + row * pitch_y
        sheet.paste(picture, (left, top + picture_height - picture.height))
        for line_number, line in enumerate(captions[number].splitlines() if captions else ()):
            y = top + picture_height + 2 + line_number * line_height
            draw.text((left, y), _shortened(writable(line), font, cell), fill=_INK, font=font)
    return np.array(sheet)


def _scaled(picture: Pixels, side: int) -> Image.Image:
    height, width = picture.shape[:2]
    scale = side / max(height, width)
    return Image.fromarray(resize(picture, max(1, round(width * scale)), max(1, round(height * scale))))


def _lay_out_key(key: Key, font: ImageFont.FreeTypeFont, width: int, line_height: int) -> dict[str, tuple[int, int]]:
    """Where each entry starts. Entries run on like words, and wrap at the sheet's edge."""
    places = {}
    x, y = _GAP, _GAP
    for meaning in key:
        length = line_height + round(font.getlength(meaning))
        if x > _GAP and x + length > width:
            x, y = _GAP, y + line_height
        places[meaning] = (x, y)
        x += length + line_height
    return places


def _shortened(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """File names differ at their start or at their end, so both stay."""
    short = text
    kept = len(text) // 2
    while kept and font.getlength(short) > width:
        short = f"{text[:kept]}…{text[-kept:]}"
        kept -= 1
    return short
