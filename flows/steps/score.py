"""`score`."""

from os import PathLike
from pathlib import Path

from camoflow.components.scoring import Scored, score_folders


def score(predictions: str | PathLike[str], truth: str | PathLike[str]) -> Scored:
    """Score anyone's saved maps against a folder of masks, paired by name. Nothing is stored or logged."""
    return score_folders(Path(predictions), Path(truth))
