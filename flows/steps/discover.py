"""`discover`."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from camoflow.components.architectures import model_class
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import unknown
from camoflow.components.imaging.video import check_every
from camoflow.components.pseudo.settings import PseudoSettings, preset_named
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.survey.outputs import OUTPUTS, write_predictions
from camoflow.components.survey.photos import Survey, survey_at, survey_of
from camoflow.flows.inputs.data import open_data, source_path
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.judging.retraining import Comparison
from camoflow.flows.steps.generate_pseudo import SHEET, generate_pseudo, request_label, sheet_file
from camoflow.flows.steps.ingest import Source
from camoflow.flows.steps.train import check_model, train
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store


@dataclass(frozen=True)
class Discovered:
    model: str
    pseudo_data: str
    threshold: float
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)
    comparison: Comparison | None = None  # if the name was in use


@uses_store
def discover(
    workspace: Workspace,
    /,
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
    every: float | None = None,
    **settings: Any,
) -> Discovered:
    """Make pseudo data, train and register the detector `name`, and write what it finds in the scenes to `out`.

    `corrected` holds real images whose boxes are right and complete; the detector trains on those too.
    Videos among the scenes give a frame `every` so many seconds, by default 1.
    Each of `settings` goes to the pseudo data, the detector or both, whichever has it.
    """
    check_name(name)
    check_name(f"{name}-pseudo")
    architecture = preset_named(preset).architecture
    kind = model_class(architecture)
    parts = [{field.name for field in fields(part)} for part in (PseudoSettings, kind.Settings)]
    for setting in settings.keys() - parts[0] - parts[1]:
        raise unknown("setting of discover called", setting, parts[0] | parts[1])
    for_data, for_model = ({key: value for key, value in settings.items() if key in part} for part in parts)
    check_model(architecture, for_model)
    survey, folder = _survey(workspace, scenes, check_every(every)), Path(out).expanduser()
    refuse_clashes(folder, (*OUTPUTS, SHEET), survey.names)

    label = request_label(workspace, examples, corrected, label, name)
    request = (examples, scenes, f"{name}-pseudo", label, shots, look_alikes)
    pseudo = generate_pseudo(workspace, *request, preset, seed, device, every=every, **for_data)
    trained = train(
        workspace, architecture, [pseudo.reference, *filter(None, [corrected])], name, None, seed, device, **for_model
    )
    model = open_model(workspace, trained.reference, device).model
    model.feature_cache = workspace.cache("features")
    found = write_predictions(model, survey, folder, {SHEET: sheet_file(workspace, pseudo.name).read_bytes()})
    return Discovered(
        trained.reference, pseudo.reference, trained.metrics["threshold"], **vars(found), comparison=trained.comparison
    )


def _survey(workspace: Workspace, scenes: Source, every: float) -> Survey:
    if path := source_path(workspace, scenes):
        return survey_at(path, every)
    return survey_of(open_data(workspace, scenes).dataset.samples, workspace.store.blobs)
