"""What file and folder names say: a class, a split, a role."""

import re
import unicodedata
from functools import cache

from camoflow.components.datasets.sample import Split

# For example COD10K-CAM-1-Aquatic-3-Crab-72 and COD10K-NonCAM-5-Background-2-Sky-4500.
_COD10K = re.compile(r"COD10K-(?P<group>CAM|NonCAM)-\d+-[A-Za-z]+-\d+-(?P<category>[A-Za-z]+)-\d+", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"(?:.+[-_ ](?=t[re]$))?(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|tr|te)"
                           r"[-_ ]?(?:\d{4}|data(?:set)?|set)?")  # fmt: skip
_SPLITS: dict[str, Split] = {"tr": "train", "va": "validation", "te": "test"}
_IMAGE_WORDS = {"img", "imgs", "image", "images", "jpegimages", "im", "rgb", "photos"}
# Where a dataset has several of these, the earlier one holds the object masks.
MASK_WORDS = ("gtobject", "gt", "gts", "groundtruth", "mask", "masks", "segmentationobject", "segmentationclass",
               "annotations", "labeltxt", "labels", "label", "othergt")  # fmt: skip
_TRUTH_AMONG_WORDS = re.compile(r"(?<![A-Z])GT(?![A-Za-z])")  # as in DUT-OMRON's pixelwiseGT-new-PNG
OTHER_MAP_WORDS = {"added", "gtedge", "gtinstance", "edge", "edges", "instance", "depth", "scribble"}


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


@cache
def folder_role(folder: str) -> tuple[str, str]:
    """The folder's path without the part that names its role, and that role: "image", a word above, or ""."""
    parts = folder.split("/") if folder else []
    for position in reversed(range(len(parts))):
        words = re.split(r"[-_ ]+", parts[position].lower())
        for length in (2, 1):
            word, rest = "".join(words[-length:]), "-".join(words[:-length])
            if word in _IMAGE_WORDS or word in MASK_WORDS or word in OTHER_MAP_WORDS:
                # train_images and test_images must not merge, while DUTS-TR/DUTS-TR-Image says it already.
                repeats_parent = position > 0 and parts[position - 1].lower() == rest
                kept = [*parts[:position], *([rest] if rest and not repeats_parent else []), *parts[position + 1 :]]
                return "".join(f"{part}/" for part in kept), "image" if word in _IMAGE_WORDS else word
    is_truth = bool(parts and _TRUTH_AMONG_WORDS.search(parts[-1]))
    return "".join(f"{part}/" for part in parts), "othergt" if is_truth else ""


def as_text(path: str) -> str:
    """One spelling for accents, which macOS stores decomposed; what is not valid Unicode becomes escapes."""
    return unicodedata.normalize("NFC", path.encode(errors="backslashreplace").decode().replace("\\udc", "\\x"))
