"""`predict`."""

from pathlib import Path

from camoflow.components.detections import OUTPUTS, Predicted, photos_at, write_predictions
from camoflow.components.files import refuse_clashes
from camoflow.flows.steps.ingest import Source
from camoflow.flows.steps.models import Predictor


def predict(model: str, path: Source, out: Source, device: str = "auto", backbone: str | None = None) -> Predicted:
    """Run a model on an image or a folder. Written files mirror the input's relative paths."""
    photos, findings = photos_at(Path(path))
    refuse_clashes(Path(out), OUTPUTS, (photo.name for photo in photos))
    return write_predictions(Predictor(model, device, backbone).model, photos, Path(out), findings)
