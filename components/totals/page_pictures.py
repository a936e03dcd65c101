"""The few pictures on the page. Footage may have been deleted since it was counted, so any that is gone is left out."""

import heapq
import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from camoflow.components.counting.ledger import file_of
from camoflow.components.counting.record import Count, Footage, Item
from camoflow.components.counting.sightings import read_sightings, sightings_file
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import PREDICTED, Canvas, Mark
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image, encode_jpeg, read_source
from camoflow.components.imaging.video import open_video
from camoflow.components.reports.report import Picture
from camoflow.components.reports.wording import count_of
from camoflow.components.totals.wording import clock

_SCENES, _FILES_TRIED = 2, 20
_SCENE_SIDE = 960
_THUMBNAILS = 12
_QUALITY = 80


def scene_pictures(count: Count, folder: Path) -> list[Picture]:
    """From the files with the most items, with the detector's boxes."""
    with_items = (footage for footage in count.footage if footage.items)
    fullest = heapq.nlargest(_FILES_TRIED, with_items, key=lambda footage: len(footage.items))
    return list(islice(_scenes(fullest, folder), _SCENES))


def item_pictures(count: Count, folder: Path) -> list[Picture]:
    """Of each kind in turn. They are chosen at random, because the best would flatter the detector."""
    by_kind: dict[str, list[tuple[Footage, Item]]] = {kind: [] for kind in count.rules.kinds}
    for footage in count.footage:
        for item in footage.items:
            by_kind[item.kind].append((footage, item))
    rng = random.Random(0)
    drawn = [rng.sample(items, min(len(items), _THUMBNAILS)) for items in by_kind.values()]
    in_turn = [items[turn] for turn in range(_THUMBNAILS) for items in drawn if turn < len(items)]
    pictures = []
    for footage, item in sorted(in_turn[:_THUMBNAILS], key=lambda pair: pair[1].kind):
        with suppress(UnreadableImage):
            jpeg = encode_jpeg(decode_image(read_source(folder / item.thumbnail)), _QUALITY)
            pictures.append(Picture(name=footage.name, caption=item.kind, jpeg=jpeg))
    return pictures


def _scenes(files: Iterable[Footage], folder: Path) -> Iterator[Picture]:
    for footage in files:
        with suppress(CamoflowError, OSError):
            if footage.is_video:
                yield from _fullest_frame(footage, folder)
            else:
                pixels = decode_image(read_source(file_of(footage)))
                yield _scene(footage.name, pixels, [Mark(item.xyxy, PREDICTED) for item in footage.items])


def _fullest_frame(footage: Footage, folder: Path) -> Iterator[Picture]:
    """Nothing, if the video has lost that frame."""
    middles = np.array([(item.first_seen + item.last_seen) / 2 for item in footage.items])
    have_come = np.searchsorted(sorted(item.first_seen for item in footage.items), middles, side="right")
    have_gone = np.searchsorted(sorted(item.last_seen for item in footage.items), middles)
    tracks = {item.track for item in footage.items}
    sightings = read_sightings(sightings_file(folder, footage.fingerprint), middles[np.argmax(have_come - have_gone)])
    counted = (sighting for sighting in sightings if sighting.track in tracks)
    for moment, in_frame in islice(groupby(counted, key=lambda sighting: sighting.seconds), 1):
        marks = [Mark(sighting.xyxy, PREDICTED) for sighting in in_frame]
        with open_video(file_of(footage)) as video:
            for _, pixels in islice(video.frames(every=1, start=moment), 1):
                yield _scene(f"{footage.name} at {clock(moment)}", pixels, marks)


def _scene(name: str, pixels: Pixels, marks: list[Mark]) -> Picture:
    canvas = Canvas(pixels, _SCENE_SIDE)
    canvas.draw_boxes(marks)
    caption = f"One of the fullest pictures. The detector counted {count_of(len(marks), 'item')} here."
    return Picture(name=name, caption=caption, jpeg=encode_jpeg(canvas.picture, _QUALITY))
