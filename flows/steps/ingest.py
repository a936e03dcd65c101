"""`ingest`."""

from camoflow.flows.inputs.ingestion import ReadingOptions, Source, ingest_source
from camoflow.flows.inputs.publishing import Published
from camoflow.infra.workspace import Workspace


def ingest(
    workspace: Workspace,
    path: Source,
    name: str,
    format: str = "auto",
    split: str | None = None,
    keep_non_camouflaged: bool = False,
    every: float | None = None,
    unlabelled: str | None = None,
    trust: bool = False,
) -> Published:
    """Recognise the layout of a folder, check it, and store it as a version of a dataset.

    Args:
        path: A folder, an s3:// prefix or a video. It is only read.
        name: What to call the dataset.
        format: The labels' format, if the folder has several. With "images", no labels are read, and videos are.
        split: Take only this split; or declare a folder that has none to be this one.
        keep_non_camouflaged: Keep the images that COD10K marks as not camouflaged.
        every: The seconds between a video's frames, by default 1. It implies the format "images".
        unlabelled: What images with no box labels are: "background", or "skip" to leave them out. By default the
            format decides, and too many of them stop the work.
        trust: Publish data that looks implausible, such as masks that seem inverted.

    Returns:
        The version, with its counts and a finding for each file that was repaired or set aside.
    """
    options = ReadingOptions(
        format=format,
        split=split,
        keep_non_camouflaged=keep_non_camouflaged,
        every=every,
        unlabelled=unlabelled,
        trust=trust,
    )
    return ingest_source(workspace, path, name, options)
