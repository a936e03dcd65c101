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


def score_mask(prediction: Pixels, truth: Mask) -> MaskScore:
    """`prediction` is 8-bit, and is resized to the mask if need be."""
    prediction = at_mask_size(prediction, truth)
    quadrants, histograms, values = _measure(prediction, truth)
    background, foreground = counts = histograms.sum(axis=0)
    size = truth.size

    # The last threshold is the adaptive one.
    levels = (values * 255).astype(np.uint8)
    adaptive = values >= min(2 * float(counts.sum(axis=0) @ values) / size, 1)
    false_positives, true_positives = (
        np.append(np.bincount(levels, side, minlength=256)[::-1].cumsum(), side[adaptive].sum()) for side in counts
    )
    f_scores = _f_measure(true_positives, false_positives, foreground.sum())
    e_scores = _e_measure(true_positives, false_positives, foreground.sum(), size)
    metrics = {
        "mae": (background @ values + foreground @ (1 - values)) / size,
        "s_measure": _s_measure(prediction, quadrants, histograms, values),
        "weighted_f": weighted_f(prediction, truth, values, float(background @ values)),
        "adaptive_f": f_scores[-1],
        "adaptive_e": e_scores[-1],
        **_curve_metrics(f_scores[:-1], e_scores[:-1]),
    }
    return MaskScore({name: float(metrics[name]) for name in METRICS}, f_scores[:-1], e_scores[:-1])


def at_mask_size(prediction: Pixels, truth: Mask) -> Pixels:
    if prediction.shape == truth.shape:
        return prediction
    return cv2.resize(prediction, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)


def s_measure(prediction: Pixels, truth: Mask) -> float:
    return _s_measure(prediction, *_measure(prediction, truth))


def summarise(scores: Sequence[MaskScore]) -> dict[str, float]:
    if not scores:
        return {}
    means = {name: float(np.mean([score.metrics[name] for score in scores])) for name in METRICS}
    return means | _curve_metrics(np.mean([s.f_curve for s in scores], 0), np.mean([s.e_curve for s in scores], 0))


def per_image(scores: Sequence[MaskScore], headline: Sequence[MaskScore]) -> list[dict[str, float]]:
    """Each image's metrics, with "max" at the threshold that is best for `headline`, so that they average to it."""
    best_f = np.mean([score.f_curve for score in headline or scores], 0).argmax()
    best_e = np.mean([score.e_curve for score in headline or scores], 0).argmax()
    return [s.metrics | {"max_f": float(s.f_curve[best_f]), "max_e": float(s.e_curve[best_e])} for s in scores]


def flagged(prediction: Pixels, where: Mask) -> float | None:
    """The share of `where` that the map calls camouflaged, or None if `where` is empty."""
    return float((prediction[where] > 127).mean()) if where.any() else None


def _curve_metrics(f_curve: Floats, e_curve: Floats) -> dict[str, float]:
    curves = {"f": f_curve, "e": e_curve}
    return {
        f"{kind}_{name}": float(getattr(curve, kind)()) for name, curve in curves.items() for kind in ("mean", "max")
    }


def _measure(prediction: Pixels, truth: Mask) -> tuple[list[tuple[slice, slice]], Floats, Floats]:
    """The quadrants about the centroid, counts by quadrant × (background, object) × level, and each level's value."""
    labels = np.ascontiguousarray(truth).view(np.uint8)
    cuts = []
    for axis in (1, 0):
        profile = cv2.reduce(labels, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel().astype(np.int64)
        cuts.append(round(int(profile @ np.arange(len(profile))) / max(int(profile.sum()), 1)) + 1)
    rows, columns = ((slice(0, cut), slice(cut, None)) for cut in cuts)
    quadrants = [(row, column) for row in rows for column in columns]
    histograms = np.zeros((4, 2, 256))
    for histogram, part in zip(histograms, quadrants, strict=True):
        if labels[part].size:
            histogram[:] = cv2.calcHist([labels[part], prediction[part]], [0, 1], None, [2, 256], [0, 2, 0, 256])
    values = np.arange(256) / 255
    low, high = values[np.flatnonzero(histograms.sum(axis=(0, 1)))[[0, -1]]]
    return quadrants, histograms, ((values - low) / (high - low)).clip(0, 1) if high > low else values


def _f_measure(true_positives: Floats, false_positives: Floats, object_size: float) -> Floats:
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / max(object_size, 1)
    scale = np.where(true_positives > 0, BETA_SQUARED * precision + recall, 1)
    return np.asarray((1 + BETA_SQUARED) * precision * recall / scale)


def _e_measure(true_positives: Floats, false_positives: Floats, object_size: float, size: int) -> Floats:
    positives = true_positives + false_positives
    if object_size in (0, size):
        return np.asarray((positives if object_size else size - positives) / (size - 1 + EPSILON))
    misses = object_size - true_positives
    total = np.zeros_like(positives)
    outcomes = ((true_positives, 1, 1), (false_positives, 1, 0), (misses, 0, 1), (size - positives - misses, 0, 0))
    for count, predicted, actual in outcomes:
        a, b = predicted - positives / size, actual - object_size / size
        total += count * (1 + 2 * a * b / (a * a + b * b + EPSILON)) ** 2 / 4
    return np.asarray(total / (size - 1 + EPSILON))


def _s_measure(prediction: Pixels, quadrants: list[tuple[slice, slice]], histograms: Floats, values: Floats) -> float:
    background, foreground = histograms.sum(axis=0)
    share = foreground.sum() / prediction.size
    if share in (0, 1):
        mean = float((background + foreground) @ values) / prediction.size
        return mean if share else 1 - mean
    objects = share * _object_score(foreground, values) + (1 - share) * _object_score(background, 1 - values)
    regions = 0.0
    for part, histogram in zip(quadrants, histograms, strict=True):
        if size := histogram.sum():
            levels = values[np.flatnonzero(histogram.sum(axis=0))]
            flat = len(levels) == 1 and 0 < levels[0] < 1
            # On a flat grey quadrant the reference scores 0 or 1 by how its mean rounds, so take the mean its way.
            mean = values[prediction][part].mean() if flat else histogram.sum(axis=0) @ values / size
            regions += size / prediction.size * _region_score(histogram, values, mean)
    return max(0.0, float(objects + regions) / 2)


def _object_score(counts: Floats, values: Floats) -> float:
    mean = counts @ values / counts.sum()
    deviation = np.sqrt(counts @ (values - mean) ** 2 / max(counts.sum() - 1, 1))
    return float(2 * mean / (mean**2 + 1 + deviation + EPSILON))


def _region_score(histogram: Floats, values: Floats, mean: float) -> float:
    background, foreground = histogram
    size = histogram.sum()
    share = foreground.sum() / size
    centred = values - mean
    spread = ((background + foreground) @ centred**2 + size * share * (1 - share)) / (size - 1 + EPSILON)
    covariance = (foreground * (1 - share) - background * share) @ centred / (size - 1 + EPSILON)
    agreement, scale = 4 * mean * share * covariance, (mean**2 + share**2) * spread
    return float(agreement / (scale + EPSILON)) if agreement else float(scale == 0)
