"""The files under a folder, without the clutter that operating systems leave."""

import os
from collections import Counter
from pathlib import Path

from camoflow.components.datasets.names import folder_role, split_named
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import IMAGE_SUFFIXES

MAX_DEPTH = 32
MAX_LINKS_TO_A_FOLDER = 16
_RESULTS = ("overlays/", "masks/", "detections.", "examples.jpg")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def list_files(root: Path) -> tuple[list[str], list[Finding]]:
    """Sorted relative paths with forward slashes, and what could not be listed."""
    if not root.is_dir():
        raise CamoflowError(f"'{root}' is not a folder. Give the folder that holds the images.")
    files: list[str] = []
    findings: list[Finding] = []
    visits: Counter[Path] = Counter()

    def walk(prefix: str, ancestors: tuple[Path, ...]) -> None:
        folder = (root / prefix).resolve()
        if any(ancestor.is_relative_to(folder) for ancestor in ancestors):
            findings.append(Finding(prefix, "marked", "link_loop", "links back to a folder above it; not followed"))
            return
        if len(ancestors) > MAX_DEPTH:
            raise CamoflowError(f"'{root / prefix}' is nested deeper than the limit of {MAX_DEPTH} folders.")
        if ancestors and _is_second_name(root / prefix, folder, ancestors[0]):
            detail = f"links to {folder.relative_to(ancestors[0])}, which is read under that name"
            findings.append(Finding(prefix, "marked", "link_repeat", detail))
            return
        visits[folder] += 1
        if visits[folder] > MAX_LINKS_TO_A_FOLDER:
            raise CamoflowError(f"Links lead to '{folder}' more often than the limit of {MAX_LINKS_TO_A_FOLDER} times.")
        try:
            entries = list(os.scandir(folder))
        except PermissionError:
            findings.append(
                Finding(prefix or ".", "set_aside", "unreadable_folder", "there is no permission to open it")
            )
            return
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if os.path.isdir(entry):  # noqa: PTH112 (unlike DirEntry.is_dir, it survives a link to itself)
                walk(f"{prefix}{entry.name}/", (*ancestors, folder))
            else:
                files.append(prefix + entry.name)

    walk("", ())
    return sorted(files), findings


def _is_second_name(link: Path, folder: Path, root: Path) -> bool:
    """As `latest` is for a day's photos, which must not count twice. `images` and `train` say something new."""
    if not (link.is_symlink() and folder.is_relative_to(root)):
        return False
    hidden = any(part.startswith(".") for part in folder.relative_to(root).parts)
    return not (hidden or folder_role(link.name)[1] or split_named(link.name))


def files_at(path: Path) -> tuple[Path, list[str], list[Finding]]:
    """The inputs in a folder, or a single file: the folder that their paths count from, and what `list_files` gives.

    What `predict` wrote among them is left out. Its overlays are no photos, and its guesses no labels.
    """
    if path.is_file():
        return path.parent, [path.name], []
    files, findings = list_files(path)
    tables = [file for file in files if file.rpartition("/")[2] == "detections.csv"]
    folders = [
        folder for table in tables if (path / (folder := table.removesuffix("detections.csv")) / "overlays").is_dir()
    ]
    findings += [
        Finding(f"{folder}detections.csv", "marked", "results", "earlier results; not read") for folder in folders
    ]
    written = tuple(folder + part for folder in folders for part in _RESULTS)
    return path, [file for file in files if not file.startswith(written)], findings


def is_image_file(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES
