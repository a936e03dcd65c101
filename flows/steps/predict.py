"""`predict`."""

from pathlib import Path
from typing import Any

from camoflow.components.imaging.video import check_every
from camoflow.components.scoring.thresholds import Threshold
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.survey.labelling import check_format
from camoflow.components.survey.outputs import OUTPUTS, Predicted, write_predictions
from camoflow.components.survey.photos import survey_at
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.workspace import Workspace, reads_store


@reads_store
def predict(
    workspace: Workspace,
    /,
    model: str,
    path: Source,
    out: Source,
    device: str = "auto",
    backbone: str | None = None,
    every: float | None = None,
    threshold: Threshold | None = None,
    format: str | None = None,
    **settings: Any,
) -> Predicted:
    """Run a model on people's own photos or videos, and write masks, overlays and tables.

    Args:
        model: A name, name@alias or name@version; or a method that needs no training.
        path: An image, a video, or a folder of those. The written files mirror its relative paths.
        out: The folder to write to.
        device: "auto", "cpu", "cuda" or "cuda:1".
        backbone: Another place to find the pretrained weights that the model was trained on.
        every: The seconds between a video's frames, by default 1.
        threshold: The lowest score of a box that counts, in place of the detector's own; or a dict of those by kind.
            With it, boxes that `evaluate` or `browse` has stored for the same photos are used again.
        format: "coco" or "yolo", to write the photos and their kept boxes for a labelling tool too.
        settings: For a method that needs no training.

    Returns:
        How many images were read and objects found, and a finding for each file that was not read.
    """
    if format is not None:
        check_format(format)
    survey = survey_at(Path(path).expanduser(), check_every(every))
    folder = Path(out).expanduser()
    refuse_clashes(folder, OUTPUTS, survey.names)  # before the model is loaded, which takes seconds
    predictor = open_model(workspace, model, device, backbone, **settings).with_threshold(threshold)
    if format is not None:
        predictor.require_detector("--format")
    stored_boxes = None if threshold is None else predictor.stored_boxes()
    return write_predictions(
        predictor.model, survey, folder, threshold=threshold, format=format, stored_boxes=stored_boxes
    )
