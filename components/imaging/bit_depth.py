"""Pixels of more than eight bits, brought to eight so that what they show stays visible."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

ValueRange = tuple[float, float]

# Sensors of 10 to 14 bits write into the low end of 16, and thermal cameras into a narrow band.
_DARK_SHARE = 1 / 4
_NARROW_SHARE = 1 / 16
_HLG_WHITE = 0.2650  # the scene light of a 75% signal, which ITU-R BT.2408 makes diffuse white
_PQ_WHITE = 203 / 10_000  # the same white, as a share of PQ's peak
_KNEE = 0.75  # light above this share of white is compressed, so that highlights keep some detail
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def range_to_stretch(values: NDArray[np.generic]) -> ValueRange | None:
    """The range that deep pixels use, if scaling by their type would hide what they show."""
    white = _nominal_white(values)
    low, high = _used_range(values)
    is_outside = low < -_NARROW_SHARE * white or high > white
    is_faint = high < _DARK_SHARE * white or high - low < _NARROW_SHARE * white
    return (low, high) if high > low and (is_outside or is_faint) else None


def to_eight_bits(values: NDArray[np.generic], stretched_from: ValueRange | None = None) -> NDArray[np.uint8]:
    """Scale by the values' type, or stretch a range of them from black to white."""
    finite: NDArray[Any] = np.nan_to_num(values)
    if stretched_from:
        low, high = stretched_from
        return (
            np.asarray((finite.astype(np.float64).clip(low, high) - low) * (255 / (high - low)))
            .round()
            .astype(np.uint8)
        )
    white = _nominal_white(values)
    scale = 255 if white == 1 else 256 / (white + 1)
    return np.asarray(finite.clip(0, white) * scale).clip(0, 255).astype(np.uint8)


def hdr_to_srgb(signal: NDArray[np.uint16], is_hlg: bool) -> NDArray[np.uint8]:
    """Tone-map 16-bit BT.2020 RGB, coded by HLG or else by PQ (ITU-R BT.2100)."""
    levels = np.linspace(0, 1, 65536)
    light_of_level = _hlg_light(levels) / _HLG_WHITE if is_hlg else _pq_light(levels) / _PQ_WHITE
    light = cv2.transform(light_of_level.astype(np.float32)[signal], _BT2020_TO_BT709).clip(0)
    headroom = 1 - _KNEE
    light = np.where(light > _KNEE, _KNEE + headroom * np.tanh((light - _KNEE) / headroom), light)
    srgb = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(srgb * 255).round().astype(np.uint8)


def _nominal_white(values: NDArray[np.generic]) -> int:
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return 65535
    highest = np.nan_to_num(values).max()
    return next((white for white in (1, 255) if highest <= white), 65535)


def _used_range(values: NDArray[np.generic]) -> ValueRange:
    """Without lone dead or hot pixels, which a median removes, and without missing values."""
    floats = values.astype(np.float32)
    is_finite = np.isfinite(floats)
    if not is_finite.any():
        return 0.0, 0.0
    floats[~is_finite] = floats[is_finite].min()
    smooth = cv2.medianBlur(floats, 3)
    measured = smooth if smooth.max() > smooth.min() else floats
    return float(measured.min()), float(measured.max())


def _hlg_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)


def _pq_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    m1, m2, c1, c2, c3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875
    power = signal ** (1 / m2)
    return np.asarray((np.maximum(power - c1, 0) / (c2 - c3 * power)) ** (1 / m1))
