"""What each metric is called in front of people. Its key, in `--json`, MLflow and the score files, never changes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

UP: Literal["↑"] = "↑"
DOWN: Literal["↓"] = "↓"


@dataclass(frozen=True)
class Metric:
    name: str
    direction: Literal["↑", "↓", ""]  # which way is better; a plain count has none
    paper_name: str = ""  # only where the papers call it something else
    meaning: str = ""


# Within each job, the metrics that matter most come first.
METRICS = {
    "images": Metric("images", ""),
    # Maps
    "s_measure": Metric("structure score", UP, "S", "How well the map's regions and shapes match the mask, 0 to 1."),
    "hidden_objects_flagged": Metric(
        "hidden objects found", UP, meaning="The share of hidden objects that are mostly above 0.5."
    ),
    "added_objects_flagged": Metric(
        "added objects flagged", DOWN, meaning="The share of added objects that are mostly above 0.5."
    ),
    "seam_objects_flagged": Metric("seams flagged", DOWN, meaning="The share of bare seams that are mostly above 0.5."),
    "salient_objects_flagged": Metric(
        "salient objects flagged",
        DOWN,
        meaning="The share of real salient objects that are mostly above 0.5.",
    ),
    "hidden_flagged": Metric("hidden pixels found", UP, meaning="The share of hidden objects' pixels above 0.5."),
    "added_flagged": Metric("added pixels flagged", DOWN, meaning="The share of added objects' pixels above 0.5."),
    "seam_flagged": Metric("seam pixels flagged", DOWN, meaning="The share of bare seams' pixels above 0.5."),
    "salient_flagged": Metric(
        "salient pixels flagged", DOWN, meaning="The share of real salient objects' pixels above 0.5."
    ),
    "mae": Metric("pixel error", DOWN, "MAE", "The mean absolute difference between the map and the mask."),
    "weighted_f": Metric("weighted overlap", UP, "weighted F", "Precision and recall, with far errors weighing more."),
    "max_f": Metric("best overlap", UP, "max F", "Precision and recall of pixels, at the best threshold."),
    "mean_f": Metric("mean overlap", UP, "mean F", "Precision and recall of pixels, averaged over thresholds."),
    "adaptive_f": Metric("adaptive overlap", UP, "adaptive F", "Precision and recall, at twice the map's mean."),
    "max_e": Metric("best alignment", UP, "max E", "Agreement of pixels and whole images, at the best threshold."),
    "mean_e": Metric("mean alignment", UP, "mean E", "Agreement of pixels and whole images, averaged over thresholds."),
    "adaptive_e": Metric("adaptive alignment", UP, "adaptive E", "The same agreement, at twice the map's mean."),
    # Boxes
    "ap50": Metric("average precision", UP, "AP50", "Precision averaged over recall, for boxes that overlap by half."),
    "recall": Metric("recall", UP, meaning="The share of labelled objects that were found."),
    "corloc_all": Metric("precision", UP, "CorLoc", "The share of kept boxes that are right."),
    "count_error": Metric("count error", DOWN, meaning="How many objects the count is off by, in an average photo."),
    "ap": Metric("strict average precision", UP, "AP", "Average precision, over overlaps from 0.5 to 0.95."),
    "corloc_multi": Metric(
        "precision in busy photos", UP, "CorLoc multi", "Precision where there are several objects."
    ),
    "miou": Metric("accuracy", UP, "mIoU", "Hits, as a share of hits, false alarms and misses."),
    "corloc_single": Metric(
        "best box right", UP, "CorLoc single", "The share of photos with an object whose best-scored box is a hit."
    ),
    # Counts in one image
    "objects": Metric("labelled objects", ""),
    "hits": Metric("hits", UP),
    "false_alarms": Metric("false alarms", DOWN),
    "misses": Metric("misses", DOWN),
    "errors": Metric("errors", DOWN, meaning="Misses and false alarms together."),
    "hidden_objects": Metric("hidden objects", ""),
    "added_objects": Metric("added objects", ""),
    "seam_objects": Metric("seams", ""),
    "salient_objects": Metric("salient objects", ""),
}

# The few to show where there is no room for all. A dataset has only those of its own kind.
HEADLINE = (
    "s_measure",
    "hidden_objects_flagged",
    "added_objects_flagged",
    "salient_objects_flagged",
    "ap50",
    "recall",
    "corloc_all",
)


def metric(key: str) -> Metric:
    """A key that is not in the table, such as one that a user's model logs, stands for itself."""
    return METRICS.get(key, Metric(key, ""))


def plain_name(key: str) -> str:
    """The name without a direction, such as "precision (CorLoc)"."""
    found = metric(key)
    return f"{found.name} ({found.paper_name})" if found.paper_name else found.name


def direction(key: str, *, salient: bool = False) -> str:
    """The arrow that points to better, or "" if neither way is.

    Args:
        key: The metric.
        salient: The masks show what should *not* be found, so a worse benchmark score is the better one.
    """
    arrow = metric(key).direction
    if salient and arrow and not key.endswith("_flagged"):
        return DOWN if arrow == UP else UP
    return arrow


def heading(key: str, *, salient: bool = False) -> str:
    """A column's heading, such as "precision (CorLoc) ↑". See `direction` for `salient`."""
    return f"{plain_name(key)} {direction(key, salient=salient)}".strip()


def in_reading_order(keys: Collection[str]) -> list[str]:
    """The keys in the table's order, and then any that it lacks."""
    return [key for key in METRICS if key in keys] + [key for key in keys if key not in METRICS]


def headline_keys(metrics: Collection[str]) -> list[str]:
    """Those of `HEADLINE` that mean something for a dataset with these metrics."""
    is_salient = "salient_flagged" in metrics
    return [key for key in HEADLINE if key in metrics and key.startswith("salient") == is_salient]
