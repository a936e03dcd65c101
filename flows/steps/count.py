"""`count`."""

from pathlib import Path
from typing import Any

from camoflow.components.counting.cameras import read_cameras
from camoflow.components.counting.finder import Finder
from camoflow.components.counting.folder import Counted, count_into
from camoflow.components.counting.geometry import Outline, line_from, region_from
from camoflow.components.counting.record import Rules
from camoflow.components.counting.rules import DEFAULT_EVERY
from camoflow.components.imaging.video import check_every
from camoflow.components.scoring.thresholds import Threshold, threshold_of
from camoflow.components.support.hashing import digest
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.infra.workspace import Workspace, reads_store


@reads_store
def count(
    workspace: Workspace,
    /,
    model: str,
    path: Source,
    out: Source,
    *,
    line: Outline | None = None,
    region: Outline | None = None,
    threshold: Threshold | None = None,
    every: float | None = None,
    cameras: Source | None = None,
    annotate: bool = False,
    new_model: bool = False,
    device: str = "auto",
    backbone: str | None = None,
    **settings: Any,
) -> Counted:
    """Count the items in videos and photos, each once. Into a folder that holds a count, only new files are counted.

    Args:
        model: A detector's name, name@alias or name@version.
        path: A video, a photo, or a folder of those.
        out: The folder that keeps the count.
        line: x1, y1, x2, y2 in pixels. In a video, only items that cross this line count, by direction.
        region: left, top, right, bottom in pixels, or the points of an outline. What stays outside does not count.
        threshold: The lowest score of a box that counts, in place of the detector's own; or a dict of those by kind.
        every: The seconds between the frames that are looked at, by default 0.2.
        cameras: A CSV table of the cameras' positions and clocks.
        annotate: Also write each video and photo with its items drawn on it.
        new_model: Let this detector count the new files, although another counted the earlier ones in `out`.
        device: "auto", "cpu", "cuda" or "cuda:1".
        backbone: Another place to find the pretrained weights that the model was trained on.
        settings: For a method that needs no training.

    Returns:
        The uncorrected counts of all that `out` now holds, and a finding for each file that was not counted whole.
    """
    seconds_between = check_every(DEFAULT_EVERY if every is None else every)
    counting_line = None if line is None else line_from(line)
    outline = None if region is None else region_from(region)
    table = [] if cameras is None else read_cameras(Path(cameras).expanduser())

    predictor = open_model(workspace, model, device, backbone, **settings)
    predictor.require_detector("Counting")
    finder = _as_finder(predictor.with_threshold(threshold))
    rules = Rules(
        kinds=predictor.labels, every=seconds_between, thresholds=finder.thresholds, line=counting_line, region=outline
    )
    folder = Path(out).expanduser()
    return count_into(
        folder, Path(path).expanduser(), finder, rules, cameras=table, annotate=annotate, new_model=new_model
    )


def _as_finder(predictor: Predictor) -> Finder:
    thresholds = {kind: threshold_of(kind, predictor.chosen_threshold) for kind in predictor.labels}
    return Finder(
        reference=predictor.reference,
        # A predictor's own key changes with camoflow's code, and an upgrade must not end a count.
        key=predictor.registered.run_id
        if predictor.registered
        else digest(predictor.reference, dict(predictor.parameters)),
        load=lambda: predictor.model,
        thresholds={kind: value for kind, value in thresholds.items() if value is not None} or None,
    )
