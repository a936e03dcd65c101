"""How cutting out a request's examples went: as findings, as a picture, and as an error if it went too badly."""

import math

import cv2
import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Finding, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.compositing import composite
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.sheets import contact_sheet
from camoflow.components.pseudo.request import Materials, sprite_of

_ENOUGH_CUT_OUTS = 3  # of a kind; if few examples were given, half of those are enough too
_SHEET_CELL = 140
_SHEET_GREY = 200
_SHEET_RED = (220, 30, 30)


def cut_out_findings(materials: Materials) -> tuple[Finding, ...]:
    """One for each prepared example or look-alike that could not be cut out."""
    given = (*materials.examples, *materials.left_out, *materials.look_alikes, *materials.left_out_look_alikes)
    return tuple(_finding_on(example) for example in given if not example.mask)


def require_enough_cut_outs(materials: Materials) -> None:
    """Refuse prepared materials in which failed cut-outs leave too little of some kind to paste."""
    for label in materials.labels:
        given = [each for each in (*materials.examples, *materials.left_out) if materials.label_of(each) == label]
        failures = [_finding_on(example) for example in given if not example.mask]
        usable = len(given) - len(failures)
        needed = min(_ENOUGH_CUT_OUTS, math.ceil(len(given) / 2))
        if usable < needed:
            lines = [
                f"Only {usable} of the {len(given)} examples of '{label}' could be cut out; expected {needed} or more.",
                *(f"- {failure.file}: {failure.detail}" for failure in failures),
                "Give examples that stand out from their ground, with a little of it all round; or transparent PNGs.",
            ]
            raise CamoflowError("\n".join(lines))


def examples_sheet(materials: Materials, blobs: Blobs) -> Pixels:
    """One picture of each prepared example as it was given, and beside that its cut-out, or a cross if it has none."""
    examples = sorted([*materials.examples, *materials.left_out], key=materials.label_of)
    entries = [(example, materials.label_of(example)) for example in examples]
    entries += [(each, "look-alike") for each in (*materials.look_alikes, *materials.left_out_look_alikes)]

    pictures, captions = [], []
    for example, role in entries:
        pictures.append(_as_given(example, blobs))
        captions.append(f"{example.stem}\n{role}")
        if example.mask:
            sprite = sprite_of(example, blobs)
            pictures.append(composite(np.full_like(sprite[..., :3], _SHEET_GREY), sprite))
            captions.append("cut out")
        else:
            pictures.append(_cross())
            captions.append("cut-out failed:\n" + ("only its box is used" if example.boxes else "left out"))
    return contact_sheet(pictures, columns=10, cell=_SHEET_CELL, captions=captions)


def _finding_on(example: Sample) -> Finding:
    if not example.boxes:
        return Finding(example.name + example.suffix, "set_aside", "failed_cut_out", f"{example.note}; it is left out")
    return Finding(example.name, "marked", "failed_cut_out", f"{example.note}; its box is used, but it is not pasted")


def _as_given(example: Sample, blobs: Blobs) -> Pixels:
    """Its box with some surroundings, or its whole picture if it has no box."""
    image = load_image(example, blobs)
    if not example.boxes:
        return image
    box = example.boxes[0]
    left, top, right, bottom = map(round, box.xyxy)
    margin = math.ceil(box.side / 4)
    return image[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]


def _cross() -> Pixels:
    picture = np.full((_SHEET_CELL, _SHEET_CELL, 3), _SHEET_GREY, np.uint8)
    near, far = _SHEET_CELL // 4, 3 * _SHEET_CELL // 4
    for start, end in (((near, near), (far, far)), ((near, far), (far, near))):
        cv2.line(picture, start, end, _SHEET_RED, thickness=8, lineType=cv2.LINE_AA)
    return picture
