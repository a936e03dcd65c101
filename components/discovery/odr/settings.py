"""The settings of `odr`. docs/settings.md explains them."""

from dataclasses import dataclass
from typing import Literal

from camoflow.components.discovery.tiled_detector import TiledSettings
from camoflow.components.errors import require, require_between
from camoflow.components.nn.vit import DINO_S16


@dataclass(frozen=True)
class OdrSettings(TiledSettings):
    backbone: str = DINO_S16
    input_side: int = 224
    batch_size: int = 8
    learning_rate: float = 2e-4
    epochs: int = 5
    foreground: Literal["cut", "pasted"] = "cut"  # `pasted` is not in the paper, and reads the pseudo data's boxes
    foreground_share: float = 0.25  # of the tokens
    slots: int = 4
    slot_iterations: int = 3
    mask_rate: float = 0.2  # the share of the background that is hidden from the decoder
    decoder_blocks: int = 4
    contrastive_weight: float = 0.2
    # What the paper leaves open:
    graph: Literal["keys", "tokens"] = "keys"  # what the cut compares
    hot_share: float | None = None  # of the heat map's peak, above which lies an object; by default by `foreground`
    score: Literal["recurrence", "peak"] = "recurrence"  # of what the cut finds
    # For the ablations:
    sfd: bool = True  # off: slots see every token
    ocl: bool = True  # off: plain slot attention, with no guidance, contrast or filter
    brl: bool = True  # off: the decoder is given no background

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(
            self,
            foreground_share=(0.01, 1),
            slots=(1, 64),
            slot_iterations=(1, 20),
            mask_rate=(0, 1),
            decoder_blocks=(1, 24),
            contrastive_weight=(0, 100),
            input_side=(32, 1024),
        )
        require(self.input_side % 16 == 0, "input_side", self.input_side, "a multiple of 16")
        require(self.hot_share is None or 0 < self.hot_share < 1, "hot_share", self.hot_share, "between 0 and 1")
        require(self.sfd or self.foreground == "cut", "foreground", self.foreground, "'cut', as `sfd` is off")
