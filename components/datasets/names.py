"""What file and folder names say: a class, a split, a role."""

import re
import unicodedata
from functools import cache

from camoflow.components.datasets.sample import Split
from camoflow.components.imaging.images import IMAGE_SUFFIXES

# For example COD10K-CAM-1-Aquatic-3-Crab-72 and COD10K-NonCAM-5-Background-2-Sky-4500.
_COD10K = re.compile(r"COD10K-(?P<group>CAM|NonCAM)-\d+-[A-Za-z]+-\d+-(?P<category>[A-Za-z]+)-\d+", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"(?:.+[-_ ](?=t[re]$))?(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|tr|te)"
                           r"[-_ ]?(?:\d{4}|data(?:set)?|set)?")  # fmt: skip
_SPLITS: dict[str, Split] = {"tr": "train", "va": "validation", "te": "test"}
_IMAGE_WORDS = {"img", "imgs", "image", "images", "jpegimages", "im", "rgb", "photos"}
# Where a dataset has several of these, the earlier one holds the object masks.
MASK_WORDS = ("gtobject", "gt", "gts", "groundtruth", "mask", "masks", "segmentationobject", "segmentationclass",
               "annotations", "labeltxt", "labels", "label", "trimaps", "othergt")  # fmt: skip
_TRUTH_AMONG_WORDS = re.compile(r"(?<![A-Z])GT(?![A-Za-z])")  # as in DUT-OMRON's pixelwiseGT-new-PNG
OTHER_MAP_WORDS = {"added", "gtedge", "gtinstance", "edge", "edges", "instance", "depth", "scribble"}


def cod10k_category(stem: str) -> str | None:
    match = _COD10K.match(stem)
    return match["category"] if match else None


def is_non_camouflaged(stem: str) -> bool:
    match = _COD10K.match(stem)
    return bool(match and match["group"].lower() == "noncam")


@cache
def split_named(folder: str) -> Split | None:
    """Train, TrainDataset, valid, val2017, DUTS-TE and the like."""
    match = _SPLIT_FOLDER.fullmatch(folder.lower())
    return _SPLITS[match[1][:2]] if match else None


def split_of(path: str) -> Split | None:
    """The split that the topmost of a file's folders names."""
    for folder in path.split("/")[:-1]:
        split = split_named(folder)
        if split:
            return split
    return None


def split_in_words(name: str) -> Split | None:
    """The split that a name such as instances_val2017 or train-list holds. None if it holds two, as train_val does."""
    words = [word for word in re.split(r"[-_. ]+", name) if len(word) > 2]
    splits = {split_named(word) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_of_label_file(file: str, is_named_for_its_image: bool = False) -> Split | None:
    """By its name, unless that is only its image's name; else by its folders."""
    by_name = None if is_named_for_its_image else split_in_words(stem_of(file))
    return by_name or split_of(file)


def is_image_file(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def without_suffix(path: str) -> str:
    return path.rpartition(".")[0] or path


def stem_of(path: str) -> str:
    return without_suffix(path.rpartition("/")[2])


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def shared_folders(one: str, other: str) -> int:
    """How many folders two paths have in common, from the top."""
    shared = 0
    for own, others in zip(one.split("/")[:-1], other.split("/")[:-1], strict=False):
        if own != others:
            break
        shared += 1
    return shared


@cache
def folder_role(folder: str) -> tuple[str, str]:
    """What a folder's name says that it holds.

    Returns:
        Its path without the words that say so, and its role: "image", a mask or map word above, or "" for none.
        For example, `Train/GT_Object` gives `("Train/", "gtobject")`.
    """
    parts = folder.split("/") if folder else []
    for position in reversed(range(len(parts))):
        role, rest = _role_in_name(parts[position])
        if not role:
            continue
        # train_images and test_images must not merge, while DUTS-TR/DUTS-TR-Image says it already.
        repeats_parent = position > 0 and parts[position - 1].lower() == rest
        parts[position : position + 1] = [rest] if rest and not repeats_parent else []
        return _as_prefix(parts), role
    is_truth = bool(parts and _TRUTH_AMONG_WORDS.search(parts[-1]))
    return _as_prefix(parts), "othergt" if is_truth else ""


def _role_in_name(name: str) -> tuple[str, str]:
    """The role that a name's last one or two words give, and the words before them."""
    words = re.split(r"[-_ ]+", name.lower())
    for length in (2, 1):
        ending, rest = "".join(words[-length:]), "-".join(words[:-length])
        if ending in _IMAGE_WORDS:
            return "image", rest
        if ending in MASK_WORDS or ending in OTHER_MAP_WORDS:
            return ending, rest
    return "", name


def _as_prefix(folders: list[str]) -> str:
    return "".join(f"{folder}/" for folder in folders)


def as_text(path: str) -> str:
    """One spelling for accents, which macOS stores decomposed; what is not valid Unicode becomes escapes."""
    return unicodedata.normalize("NFC", path.encode(errors="backslashreplace").decode().replace("\\udc", "\\x"))
