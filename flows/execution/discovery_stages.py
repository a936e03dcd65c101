"""The stages of `discover`, in words for its user. Each step announces its own with `begin_stage`."""

from enum import StrEnum


class DiscoveryStage(StrEnum):
    READING = "Reading the examples and scenes"
    CUTTING = "Cutting out the examples"
    SEARCHING = "Searching the scenes for real objects"
    PASTING = "Pasting the examples into the scenes"
    TRAINING = "Training the detector"
    PREDICTING = "Finding objects in the scenes"
