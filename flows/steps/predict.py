"""`predict`."""

from pathlib import Path
from typing import Any

from camoflow.components.imaging.video import check_every
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.survey.outputs import OUTPUTS, Predicted, write_predictions
from camoflow.components.survey.photos import survey_at
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.steps.ingest import Source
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
    **settings: Any,
) -> Predicted:
    """Run a model on an image, a video or a folder of those. Written files mirror the input's relative paths.

    A video gives a frame `every` so many seconds, by default 1.
    """
    survey, folder = survey_at(Path(path).expanduser(), check_every(every)), Path(out).expanduser()
    refuse_clashes(folder, OUTPUTS, survey.names)
    return write_predictions(open_model(workspace, model, device, backbone, **settings).model, survey, folder)
