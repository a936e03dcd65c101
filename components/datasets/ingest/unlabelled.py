"""Images that no label speaks of. Taken for background they teach "nothing here", which nobody may have checked."""

from dataclasses import replace
from pathlib import Path

from camoflow.components.datasets.formats.catalogue import BOX_FORMATS
from camoflow.components.datasets.ingest.layout import Entry, Layout
from camoflow.components.datasets.names import folder_of, folder_role, stem_of
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError

UNLABELLED_CHOICES = ("background", "skip")
MAX_BACKGROUND_SHARE = 0.1


def settle_unlabelled(layout: Layout, choice: str | None, root: Path) -> Layout:
    """Keep such images as background, or set them aside.

    Args:
        layout: A folder with box labels.
        choice: One of `UNLABELLED_CHOICES`, or None for what the format implies.
        root: The folder, for messages.

    Raises:
        CamoflowError: If there is no `choice`, and too many images lack a label file for them all to be background.
    """
    unlabelled = [entry for entry in layout.entries if entry.image_file not in layout.labels]
    reasons = dict.fromkeys(_previews(unlabelled, layout), "it is taken for a preview of a labelled image")
    unlabelled = [entry for entry in unlabelled if entry.image_file not in reasons]
    if choice == "skip" or (choice is None and BOX_FORMATS[str(layout.format)].lists_backgrounds):
        reason = "the labels do not list it; --unlabelled background keeps it as an image with no objects"
        reasons |= {entry.image_file: reason for entry in unlabelled}
    elif choice is None:
        _require_few(unlabelled, [entry for entry in layout.entries if entry.image_file not in reasons], root)

    entries = [entry for entry in layout.entries if entry.image_file not in reasons]
    findings = [Finding(file, "set_aside", "unlabelled", reason) for file, reason in reasons.items()]
    for entry in entries:
        if not entry.boxes:
            findings.append(Finding(entry.image_file, "marked", "background", "it has no labels; kept as background"))
    return replace(layout, entries=entries, findings=layout.findings + findings)


def _previews(unlabelled: list[Entry], layout: Layout) -> list[str]:
    """Those in a folder of its own, such as Visualization, in which every image has the name of a labelled one."""
    labelled_stems = {stem_of(file) for file in layout.labels}
    other_folders = {folder_of(file) for file in layout.labels}
    for entry in unlabelled:
        folder = folder_of(entry.image_file)
        if entry.split or folder_role(folder)[1] == "image" or stem_of(entry.image_file) not in labelled_stems:
            other_folders.add(folder)
    return [entry.image_file for entry in unlabelled if folder_of(entry.image_file) not in other_folders]


def _require_few(unlabelled: list[Entry], entries: list[Entry], root: Path) -> None:
    files = {entry.image_file for entry in unlabelled}
    labelled_splits = {entry.split for entry in entries if entry.image_file not in files}
    in_unlabelled_split = [entry for entry in unlabelled if entry.split and entry.split not in labelled_splits]
    if len(unlabelled) > MAX_BACKGROUND_SHARE * len(entries):
        found = f"{len(unlabelled)} of the {len(entries)} images in '{root}' have no labels"
        example = unlabelled[0]
    elif in_unlabelled_split:
        example = in_unlabelled_split[0]
        found = f"No image of the {example.split} split in '{root}' has labels"
    else:
        return
    raise CamoflowError(
        f"{found}, such as '{example.image_file}'. If there is nothing in them, give `camoflow ingest` the option "
        "--unlabelled background, or give each an empty label file. If nobody has labelled them, use --unlabelled skip."
    )
