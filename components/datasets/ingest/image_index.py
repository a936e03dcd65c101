"""Finding a dataset's images by the names that label files and lists give them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from camoflow.components.datasets.ingest.listing import MAX_DEPTH
from camoflow.components.datasets.names import (
    as_text,
    folder_of,
    folder_role,
    is_image_file,
    shared_folders,
    split_of,
    split_of_label_file,
    stem_of,
)

# Label Studio puts eight hexadecimal digits, or a task's number, before the name of what was uploaded.
_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}(-|__)|\d+__)")


class ImageIndex:
    """Only listed images can be found, so none comes from outside the dataset."""

    def __init__(self, files: Iterable[str]) -> None:
        # Videos' frames share their stems between thousands of folders, so a stem alone is too wide a key.
        self._by_ending: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_place: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_uploaded_stem: defaultdict[str, list[str]] = defaultdict(list)
        self._beside: dict[str, list[str]] = {}
        for file in files:
            for ending in _endings(file):
                self._by_ending[ending].append(file)
            place = _place_of(file)
            self._by_place[place].append(file)
            self._by_uploaded_stem[_as_uploaded(place[1])].append(file)

    def named(self, path: str, label_file: str = "") -> list[str]:
        """The images that `path` may mean: by the longest shared end of the path, then by nearness to `label_file`."""
        path = path.replace("\\", "/")
        # VOC's lists give a name with no suffix, and that name may hold a dot.
        endings = _endings(path) if is_image_file(path) else [*_endings(f"{path}.?"), *_endings(path)]
        matches = (self._by_ending[ending] for ending in endings if ending in self._by_ending)
        candidates = next(matches, None) or self._before_upload(path)
        if len(candidates) < 2:
            return candidates
        nearness = [_nearness(file, label_file, path) for file in candidates]
        nearest = max(nearness)
        return [file for file, own in zip(candidates, nearness, strict=True) if own == nearest]

    def beside(self, label_file: str) -> list[str]:
        """The images that a file of one image's labels is for."""
        if label_file not in self._beside:
            self._beside[label_file] = self._by_place.get(_place_of(label_file)) or self._namesakes(label_file)
        return self._beside[label_file]

    def _namesakes(self, label_file: str) -> list[str]:
        stem = _place_of(label_file)[1]
        # Some tools keep the image's suffix, as in a.jpg.txt.
        ending = (stem,) if is_image_file(stem) else ("", stem)
        namesakes = self._by_ending.get(ending) or self._before_upload(label_file)
        # A label in one split's folder is never for an image in another's.
        split = split_of(label_file)
        return [file for file in namesakes if split is None or split_of(file) in (None, split)]

    def _before_upload(self, path: str) -> list[str]:
        stem = as_text(stem_of(unquote(path))).lower()
        return self._by_uploaded_stem.get(_as_uploaded(_UPLOAD_PREFIX.sub("", stem)), [])


def _as_uploaded(stem: str) -> str:
    """A name as Label Studio stores it."""
    return re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))


def _endings(path: str) -> list[tuple[str, ...]]:
    """From the longest to the file's name, and then its stem."""
    parts = as_text(path).lower().split("/")[-MAX_DEPTH - 2 :]
    endings = [tuple(parts[start:]) for start in range(len(parts)) if parts[start]]
    return [*endings, ("", stem_of(parts[-1]))]


def _place_of(file: str) -> tuple[str, str]:
    """What `images/x/a.jpg` and `labels/x/a.txt` have in common."""
    folder, _ = folder_role(folder_of(file))
    return as_text(folder).lower(), as_text(stem_of(file)).lower()


def _nearness(image: str, label_file: str, path: str) -> tuple[int, ...]:
    """Larger is nearer. Each figure only settles ties in those before it."""
    image_parts = set(image.lower().split("/"))
    label_words = re.split(r"[/_.]", label_file.lower())
    return (
        shared_folders(image, label_file),
        len(image_parts.intersection(label_words)),
        split_of(image) == split_of_label_file(label_file),
        len(image_parts.intersection(path.lower().split("/")[:-1])),
        folder_role(folder_of(image))[1] == "image",
    )
