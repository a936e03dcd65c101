"""`predict`."""

from pathlib import Path
from typing import Any

from camoflow.components.detections import OUTPUTS, Predicted, photos_at, write_predictions
from camoflow.components.files import refuse_clashes
from camoflow.flows.steps.ingest import Source
from camoflow.flows.steps.models import open_model
from camoflow.infra.workspace import uses_store


@uses_store
def predict(
    model: str, path: Source, out: Source, device: str = "auto", backbone: str | None = None, **settings: Any
) -> Predicted:
    """Run a model on an image or a folder. Written files mirror the input's relative paths."""
    photos, findings = photos_at(Path(path))
    refuse_clashes(Path(out), OUTPUTS, (photo.name for photo in photos))
    return write_predictions(open_model(model, device, backbone, **settings).model, photos, Path(out), findings)
