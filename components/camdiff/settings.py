"""The settings of CamDiff generation. They live apart so that checking a recipe loads no network."""

from dataclasses import dataclass
from typing import Any, Literal

from camoflow.components.errors import require, require_between


@dataclass(frozen=True)
class GenerationSettings:
    """What both generators share. The three ratios are the paper's."""

    ratio_min: float = 0.0625  # a cell must be larger than this share of the image
    ratio_max: float = 0.25  # a larger cell is shrunk to this share of the image
    ratio_mask: float = 0.75  # the share of the cell that is edited
    variants: int = 1  # how many different versions of each image are made
    objects_per_image: int = 1
    min_acceptance: float = 0.5  # of the images that have a region, the share that must get an object

    def __post_init__(self) -> None:
        require_between(self, ratio_min=(0, 1), ratio_mask=(0.01, 1), min_acceptance=(0, 1))
        require_between(self, variants=(1, 1000), objects_per_image=(1, 8))
        require(self.ratio_min < self.ratio_max <= 1, "ratio_max", self.ratio_max, "above ratio_min and at most 1")


@dataclass(frozen=True)
class PasteSettings(GenerationSettings):
    """The settings of the `paste` generator."""

    seam_controls: float = 0.5  # the share of images that also get a seam with no object, if another region is free

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, seam_controls=(0, 1))


@dataclass(frozen=True)
class DiffusionSettings(GenerationSettings):
    """The settings of the `diffusion` generator. `inpainter` and `gate` each take a hub id or a folder."""

    inpainter: str = "stable-diffusion-v1-5/stable-diffusion-inpainting"
    variant: str | None = "fp16"  # which of the inpainter's weight files to fetch
    gate: str = "openai/clip-vit-base-patch32"
    prompts: tuple[str, ...] = ()  # for images whose name gives no class; empty means COD10K's classes
    steps: int = 50  # of denoising
    solver: Literal["own", "dpm++"] = "own"  # the inpainter's own scheduler, or DPM-Solver++
    guidance: float = 7.5  # the scale of classifier-free guidance
    guided_share: float = 1.0  # the share of the steps that are guided, counted from the first
    gate_threshold: float = 0.4  # the least probability that the gate must give to what was asked for
    attempts: int = 11  # the most seeds that are tried for one object
    batch_size: int = 0  # 0 means 16 on a GPU and 1 on a CPU

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, steps=(1, 999), guidance=(0, 50), gate_threshold=(0, 1))
        require_between(self, guided_share=(0.01, 1), attempts=(1, 100), batch_size=(0, 1024))
        require(all(prompt.strip() for prompt in self.prompts), "prompts", self.prompts, "no empty prompt")


DIFFUSION_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"solver": "dpm++", "steps": 20, "guided_share": 0.5},
}
GENERATORS: dict[str, type[GenerationSettings]] = {"diffusion": DiffusionSettings, "paste": PasteSettings}
