"""The Great Expectations suites. Each expectation's description is what a failure says."""

from typing import Any

from great_expectations import expectations as gxe

from camoflow.components.datasets.plausibility import FLAT_IMAGE, INVERTED_MASK, RING_MASK, SUBPIXEL_BOXES
from camoflow.components.datasets.sample import DatasetKind

Suite = list[Any]


def _always(column: str, value: object, description: str) -> Suite:
    # A missing value would pass the set check.
    return [
        gxe.ExpectColumnValuesToBeInSet(column=column, value_set=[value], description=description),
        gxe.ExpectColumnValuesToNotBeNull(column=column, description=description),
    ]


def _mostly_not(doubt: str, description: str) -> Suite:
    return [gxe.ExpectColumnValuesToBeInSet(column=doubt, value_set=[False], mostly=0.5, description=description)]


def plausible_suite(kind: DatasetKind) -> Suite:
    """What data that was read as it was meant looks like. Each description names the likely cause of a failure."""
    suite = _mostly_not(FLAT_IMAGE, "most images show something (flat ones are blank, or masks taken for photos)")
    if kind == "masks":
        suite += _mostly_not(INVERTED_MASK, "most masks leave the image's edge free (others look inverted)")
        suite += _mostly_not(RING_MASK, "most masks are filled (outlines are edge maps, or void borders)")
    if kind == "boxes":
        suite += _mostly_not(SUBPIXEL_BOXES, "most boxes exceed a pixel (others are shares taken for pixels)")
        suite += _always("numbers_as_class", False, "no class is named by coordinates (its columns were misread)")
    return suite


def ingested_suite() -> Suite:
    return [
        gxe.ExpectTableRowCountToBeBetween(min_value=1, description="at least one sample is kept"),
        gxe.ExpectColumnValuesToBeUnique(column="name", description="names are unique"),
        *_always("decodable", True, "every file decodes"),
        *_always("sizes_agree", True, "image and label sizes agree"),
        *_always("crosses_split", False, "validation data is apart from training data"),
    ]


def box_suite() -> Suite:
    return [
        *ingested_suite(),
        *_always("boxes_outside", 0, "every box lies within its image"),
        *_always("empty_boxes", 0, "every box has an area"),
    ]


def pseudo_suite() -> Suite:
    return [
        *box_suite(),
        *_always("loose_boxes", 0, "every box fits exactly what is visible of its object"),
        *_always("pixels_labelled_twice", 0, "no pixel belongs to two objects"),
        gxe.ExpectColumnSumToBeBetween(column="objects", min_value=1, description="some object was pasted"),
    ]


def generated_suite(min_acceptance: float) -> Suite:
    return [
        *ingested_suite(),
        *_always("label_pixels_changed", 0, "the label is unchanged"),
        *_always("pixels_changed_outside", 0, "pixels outside the edit are unchanged"),
        *_always("object_pixels_in_region", 0, "the region is clear of the hidden object"),
        *_always("blank", False, "the added object is not blank"),
        gxe.ExpectColumnMeanToBeBetween(
            column="accepted",
            min_value=min_acceptance,
            description=f"at least {min_acceptance:.0%} of images with a free region get an object (min_acceptance)",
        ),
    ]
