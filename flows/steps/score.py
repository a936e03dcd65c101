"""`score`."""

from os import PathLike
from pathlib import Path

from camoflow.components.datasets.label_names import Labels
from camoflow.components.scoring.map_files import score_folders
from camoflow.components.scoring.scored import Scored


def score(predictions: str | PathLike[str], truth: str | PathLike[str], label: Labels = None) -> Scored:
    """Score anyone's predictions, paired with the truth by name. Nothing is stored or logged.

    Either a folder of maps against a folder of masks, or a COCO file against a labelled folder or another COCO file.
    A folder that `predict` wrote stands for its masks, or if it has none for its `detections.json`.
    Every true class is scored, unless `label` names some. The result has each class and each test set apart too.
    """
    found, expected = Path(predictions), Path(truth)
    if (found / "detections.json").is_file() and not (found / "masks").is_dir():
        found /= "detections.json"
    if found.is_file():
        from camoflow.components.scoring.box_files import score_coco

        return score_coco(found, expected, label)
    return score_folders(found, expected)
