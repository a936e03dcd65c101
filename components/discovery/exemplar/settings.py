"""The settings of `exemplar`. docs/settings.md explains each of them."""

from dataclasses import dataclass

from camoflow.components.discovery.detector import DetectorSettings
from camoflow.components.errors import require, require_between
from camoflow.components.pseudo.pyramid import Tiling

VIEWS = 8  # the crop check sees each example in all its flips and quarter turns
MAX_REFERENCES = 1024  # the crop check's buffers have a fixed size, so that any checkpoint fits them
_WIDEST_LEVEL_STEP = 3  # how much finer one level of the pyramid can be than the next


@dataclass(frozen=True)
class ExemplarSettings(DetectorSettings):
    """A checkpoint that lacks a setting gets its default, so a new one must also say what older models had."""

    backbone: str = "facebook/dinov2-small"
    checker: str = "facebook/dinov2-base"  # looks at each proposed box, enlarged
    epochs: int = 6  # in each stage; a round of self-training has two thirds of them
    batch_size: int = 16
    learning_rate: float = 3e-3

    # Learning from real images
    self_training_rounds: int = 2
    real_windows: int = 800  # cut from real images, for each stage that has any
    example_windows: int = 200  # cut around the examples, in the scenes that they were drawn in
    min_labelled_score: float = 0.25  # a weaker proposal is not even checked when the scenes are labelled
    sure_factor: float = 1.25  # a box that scores this many times the threshold is labelled as an object
    unsure_factor: float = 0.75  # below this many times it is background; between the two, nothing is learned

    # Proposing boxes
    tile_patches: int = Tiling.max_patches
    tile_margin: int = Tiling.margin
    min_proposal_score: float = 0.04
    min_level_side: float = 36  # in a level's pixels; a smaller object is left to a finer level
    max_level_side: float = 150  # and a larger one to a coarser level
    merge_iou: float = 0.4  # of proposals that overlap more, only the best stays
    vote_iou: float = 0.5  # and its corners are averaged with those of proposals that overlap it more than this

    # The refiner
    refine_passes: int = 2  # at 0, there is no refiner
    refiner_views: int = 2200  # that it trains on
    min_refined_score: float = 0.12
    presence_strength: float = 0.3  # the power to which its belief in an object is raised; at 0 it changes no score

    # The crop check
    min_checked_score: float = 0.15
    max_checked_boxes: int = 300  # in one image
    unchecked_factor: float = 0.22  # scales the score of a proposal that was not checked
    check_strength: float = 0.55  # the power to which the check's answer is raised; at 0 it changes no score
    max_examples: int = 128  # that a box is compared with
    crop_patches: int = 7  # along the side of a crop
    crop_border: int = 2  # patches at each edge of a crop that do not describe it, as they show much ground
    crop_context: float = 1.15  # how much larger than its box a crop is
    nearest_views: int = 4  # of the examples, that a crop's likeness is averaged over
    site_neighbours: int = 8  # similar proposals in the scenes, whose likeness a crop shares in
    site_neighbour_weight: float = 0.4
    site_smoothing_steps: int = 4  # how often the scenes' proposals share their likeness with each other
    centring_prior: int = 20  # with this many proposals in the scenes, half of their mean is subtracted
    min_likeness_spread: float = 0.05
    lone_example_likeness: float = 0.5  # stands for the examples' likeness to each other when there is only one

    # The consensus of boxes that look alike
    consensus_neighbours: int = 16
    consensus_weight: float = 0.8

    # The threshold
    break_factor: float = 0.85  # lowers the natural break, because the group below it holds faint objects too
    min_threshold: float = 0.25  # so that scenes with nothing in them give nothing
    min_validation_boxes: int = 20  # with this many real ones, the threshold is chosen on them instead

    @property
    def tiling(self) -> Tiling:
        return Tiling(max_patches=self.tile_patches, margin=self.tile_margin)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(
            self,
            self_training_rounds=(0, 10),
            real_windows=(16, 20_000),
            example_windows=(0, 20_000),
            tile_patches=(16, 128),
            tile_margin=(0, 4),
            refine_passes=(0, 8),
            refiner_views=(16, 20_000),
            min_refined_score=(0, 1),
            presence_strength=(0, 10),
            sure_factor=(0.1, 10),
            unsure_factor=(0, 10),
            min_proposal_score=(0.001, 1),
            min_level_side=(0, 200),
            max_level_side=(16, 1000),
            merge_iou=(0, 1),
            vote_iou=(0, 0.99),
            min_checked_score=(0, 1),
            max_checked_boxes=(1, 1000),
            unchecked_factor=(0, 1),
            check_strength=(0, 10),
            max_examples=(1, MAX_REFERENCES // VIEWS),
            crop_patches=(3, 32),
            crop_border=(0, 15),
            crop_context=(0.5, 4),
            nearest_views=(1, VIEWS),
            site_neighbours=(1, MAX_REFERENCES),
            site_neighbour_weight=(0, 10),
            site_smoothing_steps=(0, 100),
            centring_prior=(1, 100_000),
            min_likeness_spread=(0.001, 1),
            lone_example_likeness=(0, 1),
            consensus_neighbours=(1, MAX_REFERENCES),
            consensus_weight=(0, 10),
            min_labelled_score=(0, 1),
            break_factor=(0.1, 2),
            min_threshold=(0.01, 1),
            min_validation_boxes=(1, 1_000_000),
        )
        require(
            self.unsure_factor <= self.sure_factor,
            "unsure_factor",
            self.unsure_factor,
            f"at most sure_factor, which is {self.sure_factor:g}",
        )
        require(
            self.max_level_side >= _WIDEST_LEVEL_STEP * self.min_level_side,
            "max_level_side",
            self.max_level_side,
            f"at least {_WIDEST_LEVEL_STEP} times min_level_side, so that objects of every size have a level",
        )
