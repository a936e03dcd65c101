"""The files under a folder, without the clutter that operating systems leave."""

import os
from collections import Counter
from pathlib import Path

from camoflow.components.datasets.names import folder_role, split_named
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError

MAX_DEPTH = 32
MAX_LINKS_TO_A_FOLDER = 16
FOR_LABELLING = "for-labelling"  # the folder of `predict --format`
_RESULTS = ("overlays/", "masks/", "detections.", "examples.jpg", f"{FOR_LABELLING}/")
_COUNT_RESULTS = (
    "count.json", "items.csv", "items.geojson", "summary.csv", "summary.geojson", "hourly.csv", "thumbnails/",
    "sightings/", "annotated/", "sample.json", "checks.csv", "checks/", "report.html",
)  # fmt: skip
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def list_files(root: Path) -> tuple[list[str], list[Finding]]:
    """Sorted relative paths with forward slashes, and what could not be listed."""
    if not root.is_dir():
        raise CamoflowError(f"'{root}' is not a folder. Give the folder that holds the images.")
    walk = _Walk(root)
    walk.enter("", ancestors=())
    return sorted(walk.files), walk.findings


class _Walk:
    """Follows links, but neither in circles nor so often that a few links make millions of paths."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[str] = []
        self.findings: list[Finding] = []
        self.visits: Counter[Path] = Counter()

    def enter(self, prefix: str, ancestors: tuple[Path, ...]) -> None:
        """List the folder at `prefix`. `ancestors` are the real paths of those that lead to it, from the root on."""
        folder = (self.root / prefix).resolve()
        if not self._may_enter(prefix, folder, ancestors):
            return
        try:
            entries = list(os.scandir(folder))
        except PermissionError:
            detail = "there is no permission to open it"
            self.findings.append(Finding(prefix or ".", "set_aside", "unreadable_folder", detail))
            return
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if os.path.isdir(entry):  # noqa: PTH112 (unlike DirEntry.is_dir, it survives a link to itself)
                self.enter(f"{prefix}{entry.name}/", (*ancestors, folder))
            else:
                self.files.append(prefix + entry.name)

    def _may_enter(self, prefix: str, folder: Path, ancestors: tuple[Path, ...]) -> bool:
        if any(ancestor.is_relative_to(folder) for ancestor in ancestors):
            detail = "links back to a folder above it; not followed"
            self.findings.append(Finding(prefix, "marked", "link_loop", detail))
            return False
        if len(ancestors) > MAX_DEPTH:
            raise CamoflowError(f"'{self.root / prefix}' is nested deeper than the limit of {MAX_DEPTH} folders.")
        if ancestors and _is_second_name(self.root / prefix, folder, root=ancestors[0]):
            detail = f"links to {folder.relative_to(ancestors[0])}, which is read under that name"
            self.findings.append(Finding(prefix, "marked", "link_repeat", detail))
            return False
        self.visits[folder] += 1
        if self.visits[folder] > MAX_LINKS_TO_A_FOLDER:
            raise CamoflowError(f"Links lead to '{folder}' more often than the limit of {MAX_LINKS_TO_A_FOLDER} times.")
        return True


def _is_second_name(link: Path, folder: Path, root: Path) -> bool:
    """Whether a link only repeats a folder of the dataset, as `latest` does, so that its photos would count twice.

    A link called `images` or `train` says something new about its folder, and is followed.
    """
    if not (link.is_symlink() and folder.is_relative_to(root)):
        return False
    hidden = any(part.startswith(".") for part in folder.relative_to(root).parts)
    return not (hidden or folder_role(link.name)[1] or split_named(link.name))


def files_at(path: Path) -> tuple[Path, list[str], list[Finding]]:
    """The inputs in a folder, or a single file: the folder that their paths count from, and what `list_files` gives.

    What `predict` or `count` wrote among them is left out. Its overlays are no photos, and its guesses no labels. But
    a folder that holds only such results stands for the dataset that `--format` put there.
    """
    if path.is_file():
        return path.parent, [path.name], []
    files, findings = list_files(path)
    results: list[str] = []
    for file in files:
        folder = file.removesuffix("detections.csv")
        if file.rpartition("/")[2] == "detections.csv" and (path / folder / "overlays").is_dir():
            findings.append(Finding(file, "marked", "results", "earlier results; not read"))
            results += [folder + part for part in _RESULTS]
        elif file.rpartition("/")[2] == "count.json" and (path / file).with_name("thumbnails").is_dir():
            findings.append(Finding(file, "marked", "results", "a count's results; not read"))
            results += [file.removesuffix("count.json") + part for part in _COUNT_RESULTS]
    result_prefixes = tuple(results)
    inputs = [file for file in files if not file.startswith(result_prefixes)]
    if not inputs and (path / FOR_LABELLING).is_dir():
        return files_at(path / FOR_LABELLING)
    return path, inputs, findings
