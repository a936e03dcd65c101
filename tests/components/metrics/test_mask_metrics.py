import warnings

import cv2
import numpy as np
import py_sod_metrics as reference
import pytest

from camoflow.components.errors import CamoflowError
from camoflow.components.metrics.masks import flagged, per_image, score_mask, summarise
from camoflow.components.scoring.map_files import score_folders
from tests.helpers import REAL_DATA, needs_real_data, write


def expected(pairs):
    with warnings.catch_warnings(action="ignore"):
        measures = [
            reference.MAE(),
            reference.Smeasure(),
            reference.WeightedFmeasure(),
            reference.Fmeasure(),
            reference.Emeasure(),
        ]
        for measure in measures:
            for prediction, truth in pairs:
                measure.step(prediction, truth.astype(np.uint8) * 255)
    found = {name: value for measure in measures for name, value in measure.get_results().items()}
    scores = {"mae": found["mae"], "s_measure": found["sm"], "weighted_f": found["wfm"]}
    for name in "fe":
        curves = found[f"{name}m"]
        scores |= {
            f"adaptive_{name}": curves["adp"],
            f"mean_{name}": curves["curve"].mean(),
            f"max_{name}": curves["curve"].max(),
        }
    return scores


def assert_agrees(found, wanted):
    assert found.keys() == wanted.keys()
    for name in wanted:
        assert found[name] == pytest.approx(wanted[name], abs=1e-4 if name == "weighted_f" else 1e-6), name


def region(rows, columns):
    mask = np.zeros((32, 40), bool)
    mask[rows, columns] = True
    return mask


def smooth(seed, size=(32, 40)):
    return cv2.resize(
        np.random.default_rng(seed).integers(0, 256, (5, 6), np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC
    )


BOX = region(slice(8, 19), slice(10, 23))
TRUTHS = {
    "box": BOX,
    "empty": BOX & False,
    "full": BOX | True,
    "pixel": region(5, 5),
    "corner": region(slice(4), slice(4)),
    "blobs": smooth(1) > 150,
}
MAPS = {
    "exact": BOX.astype(np.uint8) * 255,
    "moved": np.roll(BOX, 3, 1).astype(np.uint8) * 255,
    "ramp": np.tile(np.arange(40, dtype=np.uint8) * 6, (32, 1)),
    "faint": smooth(2) // 50,
    "noise": np.random.default_rng(0).integers(0, 256, (32, 40), np.uint8),
    **{f"all {level}": np.full((32, 40), level, np.uint8) for level in (0, 77, 128, 255)},
}


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("prediction", MAPS)
def test_each_case_matches_pysodmetrics(prediction, truth):
    pair = MAPS[prediction], TRUTHS[truth]
    assert_agrees(score_mask(*pair).metrics, expected([pair]))


def test_a_dataset_matches_and_its_per_image_scores_average_to_it():
    small_object = np.zeros((300, 400), bool)
    small_object[20:40, 30:45] = True
    pairs = [(smooth(n, (300, 400)), smooth(n + n % 2, (300, 400)) > 170 if n else small_object) for n in range(6)]
    scores = [score_mask(*pair) for pair in pairs]
    assert_agrees(summarise(scores), expected(pairs))
    assert np.mean([row["max_f"] for row in per_image(scores, scores)]) == pytest.approx(summarise(scores)["max_f"])


def test_a_centroid_on_the_last_row_scores_a_number():
    assert 0 < score_mask(MAPS["ramp"], region(31, slice(5, 9))).metrics["s_measure"] < 1


def test_flagged_is_never_stretched():
    assert flagged(BOX.astype(np.uint8) * 5, BOX) == 0
    assert flagged(MAPS["moved"], BOX) == pytest.approx(10 / 13)


def test_folders_pair_by_name_resize_and_report_the_rest(tmp_path):
    write(
        tmp_path,
        {"maps/a.png": smooth(1, (16, 20)), "maps/x.png": BOX, "maps/readme.md": "", "GT/a.png": BOX, "GT/b.png": BOX},
    )
    scored = score_folders(tmp_path / "maps", tmp_path / "GT")
    assert_agrees(scored.metrics, expected([(cv2.resize(smooth(1, (16, 20)), (40, 32)), BOX)]))
    assert {finding.file for finding in scored.findings} == {"x.png", "readme.md", "b.png"}
    with pytest.raises(CamoflowError, match=r"b\.png' cannot be scored"):
        score_folders(write(tmp_path / "maps", {"b.png": b"junk"}), tmp_path / "GT")


@needs_real_data
def test_a_published_models_scores_are_reproduced():
    scored = score_folders(REAL_DATA / "predictions/ainet-CAMO", REAL_DATA / "cod/CAMO/GT")
    assert scored.images == 250
    published = (0.056676, 0.838036, 0.789609, 0.814913, 0.814427, 0.825004, 0.910358, 0.908032, 0.911565)
    assert_agrees(scored.metrics, dict(zip(scored.metrics, published, strict=True)))
