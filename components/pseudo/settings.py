"""The settings of pseudo data. They live apart so that checking a recipe loads no network."""

from dataclasses import dataclass
from typing import Any, Literal

from camoflow.components.errors import require_between, unknown


@dataclass(frozen=True)
class PseudoSettings:
    """docs/settings.md explains each of these."""

    images: int = 1000
    side: int = 224  # of each square image, in pixels
    max_objects: int = 6  # in one image
    object_rule: Literal["randpaste", "augcolor", "augreal"] = "augreal"
    background_rule: Literal["randpaste", "inpaint", "paintpaste", "none"] = "paintpaste"
    blend: Literal["over", "add"] = "over"  # `add` is the paper's scene + β × object
    beta: float = 1.0  # the object's opacity
    seam_controls: float = 0.6  # pieces of background in an object's shape, for each object
    hidden_share: float = 0.2  # of the objects lie partly behind the background
    views: Literal["windows", "whole"] = "windows"  # parts of a scene at many scales, or all of it squashed
    max_scenes: int = 100  # more scenes than this are sampled, as each has to be searched for real objects
    backbone: str = "facebook/dinov2-small"  # finds the real objects
    segmenter: str = "facebook/sam-vit-base"  # cuts out examples that come without an outline

    def __post_init__(self) -> None:
        require_between(
            self,
            images=(10, 10_000_000),
            side=(64, 2048),
            max_objects=(1, 100),
            beta=(0.05, 1),
            seam_controls=(0, 10),
            hidden_share=(0, 1),
            max_scenes=(1, 100_000),
        )


@dataclass(frozen=True, kw_only=True)
class Preset:
    """Changes to the settings of the pseudo data, and the detector that goes with them."""

    pseudo: dict[str, Any]
    architecture: str


PRESETS = {
    "default": Preset(pseudo={}, architecture="exemplar"),
    "paper": Preset(
        pseudo={
            "images": 5000,
            "max_objects": 4,
            "blend": "add",
            "beta": 0.6,
            "seam_controls": 0,
            "hidden_share": 0,
        },
        architecture="odr",
    ),
}


def preset_named(name: str) -> Preset:
    """The preset called `name`. Any other name is an error that lists the known ones."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
