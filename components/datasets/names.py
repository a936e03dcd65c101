"""What file and folder names say: a class, a split."""

import re

from camoflow.components.datasets.sample import Split

# For example COD10K-CAM-1-Aquatic-3-Crab-72 and COD10K-NonCAM-5-Background-2-Sky-4500.
_COD10K = re.compile(r"COD10K-(?P<group>CAM|NonCAM)-\d+-[A-Za-z]+-\d+-(?P<category>[A-Za-z]+)-\d+", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"(?:.+[-_ ](?=t[re]$))?(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|tr|te)"
                           r"[-_ ]?(?:\d{4}|data(?:set)?|set)?")  # fmt: skip
_SPLITS: dict[str, Split] = {"tr": "train", "va": "validation", "te": "test"}


def cod10k_category(stem: str) -> str | None:
    match = _COD10K.match(stem)
    return match["category"] if match else None


def is_non_camouflaged(stem: str) -> bool:
    match = _COD10K.match(stem)
    return bool(match and match["group"].lower() == "noncam")


def split_named(folder: str) -> Split | None:
    """Train, TrainDataset, valid, val2017, DUTS-TE and the like."""
    match = _SPLIT_FOLDER.fullmatch(folder.lower())
    return _SPLITS[match[1][:2]] if match else None


def split_of(path: str) -> Split | None:
    return next(filter(None, map(split_named, path.split("/")[:-1])), None)


def without_suffix(path: str) -> str:
    return path.rpartition(".")[0] or path


def stem_of(path: str) -> str:
    return without_suffix(path.rpartition("/")[2])
