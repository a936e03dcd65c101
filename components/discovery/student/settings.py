"""The settings of `student`. docs/settings.md explains each of them."""

from dataclasses import dataclass

from camoflow.components.discovery.detector import DetectorSettings
from camoflow.components.errors import require, require_between

COARSEST_STRIDE = 32  # of the backbone, so every input's sides are multiples of this


@dataclass(frozen=True)
class StudentSettings(DetectorSettings):
    backbone: str = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
    epochs: int = 8
    batch_size: int = 16
    learning_rate: float = 3e-3
    views: int = 4000  # in each epoch
    view_side: int = 192  # in pixels
    pseudo_share: float = 0.3  # of the views
    zoom: float | None = None  # how much it enlarges an image; by default chosen from the size of the objects
    max_overlap: float = 0.45  # of boxes with a higher IoU, only the best stays

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, views=(16, 1_000_000), view_side=(128, 1024), pseudo_share=(0, 1), max_overlap=(0, 1))
        require(self.view_side % COARSEST_STRIDE == 0, "view_side", self.view_side, f"a multiple of {COARSEST_STRIDE}")
        require(self.zoom is None or 0.02 <= self.zoom <= 4, "zoom", self.zoom, "a number from 0.02 to 4")
