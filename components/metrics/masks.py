"""The COD benchmark metrics, as PySODMetrics 1.6.2 defines them.

A map has at most 256 levels, so MAE, S, E and F all follow from histograms of those levels. As the benchmark
demands, each map is stretched to the range 0 to 1 first. `flagged` alone is never stretched.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.metrics.weighted_f import weighted_f

EPSILON = float(np.spacing(1))
BETA_SQUARED = 0.3
METRICS = ("mae", "s_measure", "weighted_f", "adaptive_f", "mean_f", "max_f", "adaptive_e", "mean_e", "max_e")


@dataclass(frozen=True)
class MaskScore:
    """One image. The curves are kept because a dataset's "max" is the peak of the average curve."""

    metrics: dict[str, float]
    f_curve: Floats
    e_curve: Floats


@dataclass(frozen=True, kw_only=True)
class _Histograms:
    """All that most metrics need of a map and its mask."""

    quadrants: list[tuple[slice, slice]]  # the four parts about the object's centroid
    counts: Floats  # pixels by quadrant × (background, object) × the map's level
    values: Floats  # what each of the 256 levels becomes when the map is stretched


def score_mask(prediction: Pixels, truth: Mask) -> MaskScore:
    """Score one map.

    Args:
        prediction: An 8-bit map. It is resized to the mask if need be.
        truth: Where the object is.

    Returns:
        Each of `METRICS`, and the F and E curves over the 256 thresholds.
    """
    prediction = at_mask_size(prediction, truth)
    histograms = _histograms(prediction, truth)
    values = histograms.values
    background, foreground = histograms.counts.sum(axis=0)

    mean_value = float((background + foreground) @ values) / truth.size
    adaptive_threshold = min(2 * mean_value, 1)
    false_positives = _positives(background, values, adaptive_threshold)
    true_positives = _positives(foreground, values, adaptive_threshold)
    f_scores = _f_measure(true_positives, false_positives, object_size=foreground.sum())
    e_scores = _e_measure(true_positives, false_positives, object_size=foreground.sum(), size=truth.size)
    f_curve, adaptive_f = f_scores[:-1], f_scores[-1]
    e_curve, adaptive_e = e_scores[:-1], e_scores[-1]

    background_error = background @ values
    object_error = foreground @ (1 - values)
    metrics = {
        "mae": (background_error + object_error) / truth.size,
        "s_measure": _s_measure(prediction, histograms),
        "weighted_f": weighted_f(prediction, truth, values, float(background_error)),
        "adaptive_f": adaptive_f,
        "adaptive_e": adaptive_e,
        **_curve_metrics(f_curve, e_curve),
    }
    return MaskScore(metrics={name: float(metrics[name]) for name in METRICS}, f_curve=f_curve, e_curve=e_curve)


def at_mask_size(prediction: Pixels, truth: Mask) -> Pixels:
    """The map, resized bilinearly as the benchmark does."""
    if prediction.shape == truth.shape:
        return prediction
    height, width = truth.shape
    return cv2.resize(prediction, (width, height), interpolation=cv2.INTER_LINEAR)


def without_void(prediction: Pixels, void: Mask | None) -> Pixels:
    """The map with its lowest value on undecided pixels, so that whatever it says there is no error."""
    if void is None or void.all():
        return prediction
    return np.where(void, prediction[~void].min(), prediction)


def s_measure(prediction: Pixels, truth: Mask) -> float:
    """The structure measure alone, for an 8-bit map of the mask's size."""
    return _s_measure(prediction, _histograms(prediction, truth))


def summarise(scores: Sequence[MaskScore]) -> dict[str, float]:
    """A dataset's metrics from those of its images. With no images there are none."""
    if not scores:
        return {}
    means = {name: float(np.mean([score.metrics[name] for score in scores])) for name in METRICS}
    return means | _curve_metrics(*_mean_curves(scores))


def per_image(scores: Sequence[MaskScore], headline: Sequence[MaskScore]) -> list[dict[str, float]]:
    """Each image's metrics, with "max" at the threshold that is best for `headline`, so that they average to it."""
    f_curve, e_curve = _mean_curves(headline or scores)
    best_f, best_e = f_curve.argmax(), e_curve.argmax()
    return [
        score.metrics | {"max_f": float(score.f_curve[best_f]), "max_e": float(score.e_curve[best_e])}
        for score in scores
    ]


def flagged(prediction: Pixels, where: Mask) -> float | None:
    """The share of `where` that the map calls camouflaged, or None if `where` is empty."""
    return float((prediction[where] > 127).mean()) if where.any() else None


def _mean_curves(scores: Sequence[MaskScore]) -> tuple[Floats, Floats]:
    f_curve = np.mean([score.f_curve for score in scores], axis=0)
    e_curve = np.mean([score.e_curve for score in scores], axis=0)
    return f_curve, e_curve


def _curve_metrics(f_curve: Floats, e_curve: Floats) -> dict[str, float]:
    return {
        "mean_f": float(f_curve.mean()),
        "max_f": float(f_curve.max()),
        "mean_e": float(e_curve.mean()),
        "max_e": float(e_curve.max()),
    }


def _histograms(prediction: Pixels, truth: Mask) -> _Histograms:
    labels = np.ascontiguousarray(truth).view(np.uint8)
    row = _centroid(labels, summed_axis=1) + 1
    column = _centroid(labels, summed_axis=0) + 1
    above, below = slice(0, row), slice(row, None)
    left, right = slice(0, column), slice(column, None)
    quadrants = [(above, left), (above, right), (below, left), (below, right)]

    counts = np.zeros((4, 2, 256))
    for position, quadrant in enumerate(quadrants):
        if labels[quadrant].size:
            planes = [labels[quadrant], prediction[quadrant]]
            counts[position] = cv2.calcHist(planes, [0, 1], mask=None, histSize=[2, 256], ranges=[0, 2, 0, 256])

    values = np.arange(256) / 255
    used_levels = np.flatnonzero(counts.sum(axis=(0, 1)))
    low, high = values[used_levels[0]], values[used_levels[-1]]
    if high > low:
        values = ((values - low) / (high - low)).clip(0, 1)
    return _Histograms(quadrants=quadrants, counts=counts, values=values)


def _centroid(labels: Pixels, summed_axis: int) -> int:
    profile = cv2.reduce(labels, summed_axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel().astype(np.int64)
    moment = int(profile @ np.arange(len(profile)))
    return round(moment / max(int(profile.sum()), 1))


def _positives(counts: Floats, values: Floats, adaptive_threshold: float) -> Floats:
    """How many of these pixels pass each threshold from 255 down to 0, and last the adaptive one."""
    stretched_levels = (values * 255).astype(np.uint8)
    from_brightest = np.bincount(stretched_levels, weights=counts, minlength=256)[::-1]
    return np.append(from_brightest.cumsum(), counts[values >= adaptive_threshold].sum())


def _f_measure(true_positives: Floats, false_positives: Floats, object_size: float) -> Floats:
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / max(object_size, 1)
    denominator = np.where(true_positives > 0, BETA_SQUARED * precision + recall, 1)
    return np.asarray((1 + BETA_SQUARED) * precision * recall / denominator)


def _e_measure(true_positives: Floats, false_positives: Floats, object_size: float, size: int) -> Floats:
    """The enhanced alignment (Fan et al., 2018). A binary map has four kinds of pixel, so each is scored once."""
    positives = true_positives + false_positives
    if object_size in (0, size):
        correct = positives if object_size else size - positives
        return np.asarray(correct / (size - 1 + EPSILON))

    def enhanced_alignment(count: Floats, predicted: int, actual: int) -> Floats:
        map_bias = predicted - positives / size
        mask_bias = actual - object_size / size
        alignment = 2 * map_bias * mask_bias / (map_bias * map_bias + mask_bias * mask_bias + EPSILON)
        return np.asarray(count * (1 + alignment) ** 2 / 4)

    false_negatives = object_size - true_positives
    true_negatives = size - positives - false_negatives
    total = (
        enhanced_alignment(true_positives, predicted=1, actual=1)
        + enhanced_alignment(false_positives, predicted=1, actual=0)
        + enhanced_alignment(false_negatives, predicted=0, actual=1)
        + enhanced_alignment(true_negatives, predicted=0, actual=0)
    )
    return np.asarray(total / (size - 1 + EPSILON))


def _s_measure(prediction: Pixels, histograms: _Histograms) -> float:
    """The structure measure (Fan et al., 2017): the mean of an object-aware and a region-aware similarity."""
    values = histograms.values
    background, foreground = histograms.counts.sum(axis=0)
    object_share = foreground.sum() / prediction.size
    if object_share in (0, 1):
        mean = float((background + foreground) @ values) / prediction.size
        return mean if object_share else 1 - mean

    object_aware = object_share * _object_score(foreground, values)
    object_aware += (1 - object_share) * _object_score(background, 1 - values)
    region_aware = 0.0
    for quadrant, counts in zip(histograms.quadrants, histograms.counts, strict=True):
        size = counts.sum()
        if not size:
            continue
        used_values = values[np.flatnonzero(counts.sum(axis=0))]
        is_flat_grey = len(used_values) == 1 and 0 < used_values[0] < 1
        # On a flat grey quadrant the reference scores 0 or 1 by how its mean rounds, so take the mean its way.
        mean = values[prediction][quadrant].mean() if is_flat_grey else counts.sum(axis=0) @ values / size
        region_aware += size / prediction.size * _structural_similarity(counts, values, mean)
    return max(0.0, float(object_aware + region_aware) / 2)


def _object_score(counts: Floats, values: Floats) -> float:
    mean = counts @ values / counts.sum()
    deviation = np.sqrt(counts @ (values - mean) ** 2 / max(counts.sum() - 1, 1))
    return float(2 * mean / (mean**2 + 1 + deviation + EPSILON))


def _structural_similarity(counts: Floats, values: Floats, map_mean: float) -> float:
    background, foreground = counts
    size = counts.sum()
    mask_mean = foreground.sum() / size
    centred = values - map_mean
    map_squares = (background + foreground) @ centred**2
    mask_squares = size * mask_mean * (1 - mask_mean)
    variances = (map_squares + mask_squares) / (size - 1 + EPSILON)
    covariance = (foreground * (1 - mask_mean) - background * mask_mean) @ centred / (size - 1 + EPSILON)
    numerator = 4 * map_mean * mask_mean * covariance
    denominator = (map_mean**2 + mask_mean**2) * variances
    if numerator:
        return float(numerator / (denominator + EPSILON))
    return 1.0 if denominator == 0 else 0.0
