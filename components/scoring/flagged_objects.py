"""How many objects a map flags. A share of pixels cannot tell a bit of every object from the whole of a few."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from camoflow.components.datasets.sample import Edit, Sample
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.shapes import slices

KINDS = ("hidden", "added", "seam", "salient")
FLAGGED_ABOVE = 127  # of 255, which is a probability of 0.5

_MOST_OF_AN_OBJECT = 0.5
# Diffusion labels the whole rectangle that it repaints, and the object that it draws fills only a part of that.
_MOST_OF_A_REPAINTED_OBJECT = 0.25
# A piece this much smaller than the mask's largest is a leg behind a twig, or a slip of the brush.
_FRAGMENT = 0.1


def count_flagged_objects(sample: Sample, probabilities: Pixels, areas: Mapping[str, Mask]) -> dict[str, float]:
    """One image's objects.

    Args:
        sample: The image, whose edits tell its added objects and seams apart.
        probabilities: The 8-bit map, at the masks' size.
        areas: The mask of each kind of object that the image can have, under `<kind>_flagged`.

    Returns:
        For each kind that it has, their number as `<kind>_objects` and the share flagged as `<kind>_objects_flagged`.
    """
    flagged = probabilities > FLAGGED_ABOVE
    row: dict[str, float] = {}
    for name, area in areas.items():
        kind = name.removesuffix("_flagged")
        if kind in ("hidden", "salient"):
            outcomes = _labelled_objects_flagged(flagged, area)
        else:
            edit_kind = "object" if kind == "added" else "seam"
            outcomes = _edits_flagged(flagged, area, [edit for edit in sample.edits if edit.kind == edit_kind])
        if outcomes:
            row[f"{kind}_objects"] = len(outcomes)
            row[f"{kind}_objects_flagged"] = sum(outcomes) / len(outcomes)
    return row


def summarise_flagged(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """A dataset's shares from its images' rows: of pixels as a mean over images, and of objects each counted once."""
    shares = {}
    for kind in KINDS:
        pixels, count, objects = f"{kind}_flagged", f"{kind}_objects", f"{kind}_objects_flagged"
        pixel_shares = [row[pixels] for row in rows if pixels in row]
        if pixel_shares:
            shares[pixels] = float(np.mean(pixel_shares))
        counted = [row for row in rows if count in row]
        if counted:
            shares[objects] = sum(row[objects] * row[count] for row in counted) / sum(row[count] for row in counted)
    return shares


def _labelled_objects_flagged(flagged: Mask, mask: Mask) -> list[bool]:
    """For each connected area of the mask, whether it is flagged."""
    if not mask.any():
        return []
    count, pieces = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8))
    piece_of_pixel = pieces[mask].astype(np.intp)
    sizes = np.bincount(piece_of_pixel, minlength=count)
    flagged_sizes = np.bincount(piece_of_pixel[flagged[mask]], minlength=count)
    is_object = sizes >= _FRAGMENT * sizes.max()
    return [bool(share > _MOST_OF_AN_OBJECT) for share in flagged_sizes[is_object] / sizes[is_object]]


def _edits_flagged(flagged: Mask, added: Mask, edits: Sequence[Edit]) -> list[bool]:
    outcomes = []
    for edit in edits:
        region = slices(edit.region)
        pixels = flagged[region][added[region]]
        needed = _MOST_OF_A_REPAINTED_OBJECT if edit.generator.startswith("diffusion") else _MOST_OF_AN_OBJECT
        if pixels.size:
            outcomes.append(bool(pixels.mean() > needed))
    return outcomes
