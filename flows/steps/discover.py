"""`discover`."""

from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from camoflow.components.architectures import model_class
from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.images import encode_jpeg
from camoflow.components.datasets.sample import Finding
from camoflow.components.detections import OUTPUTS, Photo, photos_at, write_predictions
from camoflow.components.errors import unknown
from camoflow.components.files import refuse_clashes, write_whole
from camoflow.components.pseudo.request import examples_sheet
from camoflow.components.pseudo.settings import PRESETS, PseudoSettings
from camoflow.flows.steps.ingest import Source, open_data, source_folder
from camoflow.flows.steps.models import open_model
from camoflow.flows.steps.pseudo import generate_pseudo, request_label
from camoflow.flows.steps.train import check_model, train
from camoflow.infra.store import check_name
from camoflow.infra.workspace import Workspace, uses_store

_SHEET = "examples.jpg"


@dataclass(frozen=True)
class Discovered:
    model: str
    pseudo_data: str
    threshold: float
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)


@uses_store
def discover(
    examples: Source,
    scenes: Source,
    name: str,
    out: Source,
    label: str | None = None,
    shots: int | None = None,
    look_alikes: Source | None = None,
    corrected: Source | None = None,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Discovered:
    """Make pseudo data, train and register the detector `name`, and write what it finds in the scenes to `out`.

    `corrected` holds real images whose boxes are right and complete; the detector trains on those too.
    Each of `settings` goes to the pseudo data, the detector or both, whichever has it.
    """
    check_name(f"{name}-pseudo")
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    architecture = PRESETS[preset].architecture
    kind = model_class(architecture)
    parts = [{field.name for field in fields(part)} for part in (PseudoSettings, kind.Settings)]
    for setting in settings.keys() - parts[0] - parts[1]:
        raise unknown("setting of discover called", setting, parts[0] | parts[1])
    for_data, for_model = ({key: value for key, value in settings.items() if key in part} for part in parts)
    check_model(architecture, for_model)
    workspace = Workspace.current()
    photos, findings = _photos(scenes)
    refuse_clashes(Path(out), (*OUTPUTS, _SHEET), (photo.name for photo in photos))
    label = request_label(examples, corrected, label, name)
    pseudo = generate_pseudo(
        examples, scenes, f"{name}-pseudo", label, shots, look_alikes, preset, seed, device, **for_data
    )
    trained = train(architecture, [pseudo.reference, *filter(None, [corrected])], name, None, seed, device, **for_model)
    model = open_model(trained.reference, device).model
    model.feature_cache = workspace.cache("features")
    found = write_predictions(model, photos, Path(out), findings)
    request = open_data(pseudo.reference).dataset
    write_whole(
        Path(out, _SHEET), encode_jpeg(examples_sheet([*request.examples, *request.look_alikes], workspace.store.blobs))
    )
    threshold = trained.metrics["threshold"]
    return Discovered(
        trained.reference, pseudo.reference, threshold, found.out, found.images, found.objects, found.findings
    )


def _photos(scenes: Source) -> tuple[list[Photo], list[Finding]]:
    if folder := source_folder(scenes):
        return photos_at(folder)
    blobs = Workspace.current().store.blobs
    samples = open_data(scenes).dataset.samples
    return [Photo(s.name, s.name + s.suffix, partial(load_image, s, blobs)) for s in samples], []
