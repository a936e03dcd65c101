"""The photos and videos that are offered for counting."""

import re
from dataclasses import dataclass
from pathlib import Path

from camoflow.components.datasets.ingest.layout import recognise_unlabelled
from camoflow.components.datasets.ingest.listing import files_at
from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import UnreadableImage
from camoflow.components.imaging.video import is_video_file
from camoflow.components.support.hashing import file_hash

_FINGERPRINT_DIGITS = 24


@dataclass(frozen=True, kw_only=True)
class FootageFile:
    name: str  # its path, relative to the folder that is counted
    path: Path  # in full
    stamp: str  # as it was when the folder was listed

    @property
    def is_video(self) -> bool:
        return is_video_file(self.name)


def footage_files(path: Path) -> tuple[list[FootageFile], list[Finding]]:
    """One photo or video, or all of those under a folder, and what was left out."""
    if not path.exists():
        raise CamoflowError(f"'{path}' does not exist. Expected a video, a photo, or a folder of those.")
    root, names, findings = files_at(path)
    layout = recognise_unlabelled(names)
    root = root.resolve()
    files = [
        FootageFile(name=as_text(name), path=root / name, stamp=stamp_of(root / name))
        for name in sorted(entry.image_file for entry in layout.entries)
    ]
    return files, findings + layout.findings


def stamp_of(file: Path) -> str:
    """Changes whenever the file is written to. It is empty if there is no such file."""
    try:
        status = file.stat()
    except OSError:
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def fingerprint_of(file: Path) -> str:
    """Stands for all of a file's content, whatever it is called."""
    if not file.is_file():
        raise UnreadableImage("it is a broken link or not a regular file")
    try:
        return file_hash(file)[:_FINGERPRINT_DIGITS]
    except OSError as error:
        raise UnreadableImage(f"it cannot be read: {error.strerror}") from error


def is_fingerprint(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{_FINGERPRINT_DIGITS}}}", text) is not None
