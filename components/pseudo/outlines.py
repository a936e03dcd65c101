"""Telling a good cut-out from a failed one, with no truth to compare it with.

A segmenter that sees no object gives back the box that it was prompted with. Such an outline runs along the frame and
follows no edge of the picture. An object's outline follows edges, and comes back whatever the prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle, size_of, slices

# Why a cut-out failed. These words are shown to users.
HOLDS_GROUND = "its cut-out includes the ground around it"
IS_FRAGMENT = "its cut-out is only a fragment"

_JUDGED_SIDE = 64  # outlines are judged at this size, at which noise and texture have faded
_STRONG_EDGE_QUANTILE = 0.9
_PLAIN_EDGE = 150  # a step of about 60 in 8-bit Lab; print on an object must not make such an edge look weak
_RIM_INSET = 0.04  # the rim lies this far inside the frame, because masks stop a little short of it

_MAX_RIM_COVER = 0.3  # a cut-out that covers more holds ground, unless it follows edges
_MIN_AGREEMENT = 0.3  # below this, other prompts find something else


@dataclass(frozen=True, kw_only=True)
class Standard:
    """What a cut-out must reach."""

    span: float  # with less, it is a fragment
    faintest_edge: float  # weaker changes of colour count as noise, even if the picture has no stronger ones
    edges_on_rim: float  # the edge support that it needs if it covers the rim
    edges_on_retry: float  # and in place of a failed one: among many answers, some patch of ground has no fault


# Someone has said that the object fills a drawn box. In a whole picture it may be anywhere, and of any size.
# It may also be all of the picture, which then has no edge to show.
IN_DRAWN_BOX = Standard(span=0.7, faintest_edge=30, edges_on_rim=0.45, edges_on_retry=0.5)
IN_WHOLE_PICTURE = Standard(span=0.15, faintest_edge=1, edges_on_rim=0.6, edges_on_retry=0.75)


@dataclass(frozen=True, kw_only=True)
class Outline:
    """One answer of a segmenter within a frame, which is a drawn box or a whole picture. Figures are from 0 to 1."""

    logits: Floats  # at the frame's size, and positive on the object
    edge_support: float  # how strong the picture's edges are along it
    rim_cover: float  # how much of the frame's rim it covers
    span: float  # the side of its bounding box, as a share of the frame's
    agreement: float  # its mean IoU with the most similar answer to each other prompt

    @property
    def merit(self) -> float:
        """Higher for what is more likely the whole object and nothing else. The weights were fitted on real crops."""
        return self.agreement + 0.8 * self.edge_support + 0.5 * self.span - 0.3 * self.rim_cover

    def fault(self, standard: Standard) -> str | None:
        """What is wrong with it, if anything. A square object covers its box's rim too, but it has edges there."""
        if self.rim_cover > _MAX_RIM_COVER and self.edge_support < standard.edges_on_rim:
            return HOLDS_GROUND
        if self.span < standard.span or self.agreement < _MIN_AGREEMENT:
            return IS_FRAGMENT
        return None


def measure_outlines(
    answers: Sequence[Sequence[Floats]], picture: Pixels, frame: Rectangle, standard: Standard
) -> list[Outline]:
    """Measure all of a segmenter's answers for one object.

    Args:
        answers: For each prompt, the logits of its answers at the frame's size. A lone prompt agrees with itself.
        picture: The frame, and whatever real surroundings it has.
        frame: Where in `picture` the answers lie.
        standard: What they will be judged by.
    """
    edges = _edge_strength(picture, frame, standard)
    masks = [[_shrunk(largest_solid_part(logits > 0), like=edges) for logits in of_prompt] for of_prompt in answers]
    outlines = []
    for prompt, of_prompt in enumerate(answers):
        of_other_prompts = masks[:prompt] + masks[prompt + 1 :]
        for logits, mask in zip(of_prompt, masks[prompt], strict=True):
            best_ious = [max(_iou(mask, other) for other in others) for others in of_other_prompts]
            outline = Outline(
                logits=logits,
                edge_support=_edge_support(mask, edges),
                rim_cover=_rim_cover(mask),
                span=_span(mask),
                agreement=float(np.mean(best_ious)) if best_ious else 1.0,
            )
            outlines.append(outline)
    return outlines


def best_retry(outlines: Sequence[Outline], standard: Standard) -> Outline | None:
    """The best of these that may replace a failed cut-out, if there is one."""
    clear = [outline for outline in outlines if outline.edge_support >= standard.edges_on_retry]
    sound = [outline for outline in clear if outline.fault(standard) is None]
    return max(sound, key=lambda outline: outline.merit, default=None)


def largest_solid_part(mask: Mask) -> Mask:
    """The largest connected part, with its holes filled."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    solid = np.zeros(mask.shape, np.uint8)
    if contours:
        largest = max(contours, key=cv2.contourArea)
        cv2.drawContours(solid, [largest], contourIdx=-1, color=1, thickness=cv2.FILLED)
    return solid > 0


def rim_of(picture: Pixels, inset: int = 0) -> Pixels:
    """The pixels along a picture's four sides, `inset` pixels in."""
    return np.concatenate([picture[inset], picture[-1 - inset], picture[:, inset], picture[:, -1 - inset]])


def _edge_strength(picture: Pixels, frame: Rectangle, standard: Standard) -> Floats:
    """Within the frame and at the judged size: how fast colour changes nearby. It is 1 at the strongest edges."""
    scale = _JUDGED_SIDE / max(size_of(frame))
    size = [max(1, round(side * scale)) for side in (picture.shape[1], picture.shape[0])]
    lab = cv2.cvtColor(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    smooth = cv2.GaussianBlur(lab.astype(np.float32), (0, 0), sigmaX=1)
    gradient = np.linalg.norm(np.dstack([cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)]), axis=2)
    nearby = cv2.dilate(gradient, np.ones((3, 3), np.uint8))

    left, top, right, bottom = (side * scale for side in frame)
    in_frame = nearby[slices((int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))))]
    strong_edge = np.clip(np.quantile(in_frame, _STRONG_EDGE_QUANTILE), standard.faintest_edge, _PLAIN_EDGE)
    return np.asarray(np.minimum(in_frame / strong_edge, 1))


def _shrunk(mask: Mask, like: Floats) -> Mask:
    height, width = like.shape
    return np.asarray(cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA) > 0.5)


def _edge_support(mask: Mask, edges: Floats) -> float:
    inside = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0) > 0
    return float(edges[mask & ~inside].mean()) if mask.any() else 0.0


def _rim_cover(mask: Mask) -> float:
    return float(rim_of(mask, inset=round(_RIM_INSET * min(mask.shape))).mean())


def _span(mask: Mask) -> float:
    width, height = size_of(bounding_box(mask) or (0, 0, 0, 0))
    return float(np.sqrt(width * height / mask.size))


def _iou(mask: Mask, other: Mask) -> float:
    return int((mask & other).sum()) / max(int((mask | other).sum()), 1)
