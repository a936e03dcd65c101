"""All that decides a training run, settled before it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from camoflow.components.architectures import architecture_fingerprint, new_model
from camoflow.components.datasets.label_names import as_labels
from camoflow.components.datasets.reviews import usable_part
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError, require, unknown
from camoflow.components.model import Model, ModelSettings
from camoflow.components.pseudo.kinds import kinds_of_request, narrowed_to, require_labelled_alike
from camoflow.components.pseudo.request import choose_label
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.components.training.loop import fit
from camoflow.flows.inputs.data import Data, Sources, open_all
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.publishing import rejected
from camoflow.flows.recipes.component_settings import blank_model, label_settings
from camoflow.flows.training.fine_tuning import Start, open_start
from camoflow.infra.store.manifest import version_of
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """What a student gets from its teacher."""

    teacher: str
    scenes: Data  # the stored scenes, with a dataset of those that the teacher has labelled
    seen: Sequence[Sample]  # by the teacher


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    architecture: str
    task: str
    settings: ModelSettings
    data: list[Data]
    salient: list[Data]  # one dataset, or none
    teaching: Teaching | None
    start: Start | None
    seed: int
    device: torch.device
    key: str  # a finished run with this key has the same result

    @property
    def seen_by_others(self) -> Sequence[Sample]:
        """What its teacher or its starting point learned from. Those photos are no fair test of it either."""
        if self.start:
            return self.start.model.seen
        return self.teaching.seen if self.teaching else ()

    def prepare(self, workspace: Workspace) -> tuple[Model[Any], TrainingData]:
        """A model that is ready to train, and its data, split into training and validation."""
        blobs = workspace.store.blobs
        negatives = self.salient[0].dataset if self.salient else None
        labelled = [*self.data, self.teaching.scenes] if self.teaching else self.data
        training_data = split_for_training([given.dataset for given in labelled], negatives, blobs)
        blobs.prefetch(training_data.seen)
        if self.start:
            model = self.start.new_model(self.settings, self.seed).placed_on(self.device)
        else:
            model = new_model(self.architecture, self.settings, self.device, self.seed)
        model.feature_cache = workspace.cache("features")
        return model, training_data


def plan_training(
    workspace: Workspace,
    *,
    architecture: str,
    data: Sources,
    salient: Sources | None,
    seed: int,
    device: str,
    settings: Mapping[str, Any],
    teaching: Teaching | None = None,
    start_from: Source | None = None,
) -> TrainingPlan:
    """Check the arguments of `train`, and open its data without what people have rejected."""
    given_labels = as_labels(settings.get("label")) or as_labels(settings.get("kinds"))
    require(not {"label", "kinds"} <= set(settings), "kinds", settings.get("kinds"), "none, as `label` is given")
    settings = {name: value for name, value in settings.items() if name not in ("label", "kinds")}
    if given_labels:
        settings |= label_settings(architecture, given_labels)
    start = open_start(workspace, start_from, architecture) if start_from else None
    model = start.new_model(start.settings_with(settings)) if start else blank_model(architecture, settings)
    if not model.needs_training:
        raise CamoflowError(f"{architecture} needs no training. Give it as MODEL to `evaluate` or `predict`.")
    own_device = choose_device(device)
    datasets, salient_datasets = _open_usable(workspace, data), _open_usable(workspace, salient or ())
    require(bool(datasets or teaching), "data", data, "at least one dataset")
    for given in datasets:
        if model.needs_labels and given.dataset.kind != model.task:
            raise CamoflowError(f"{architecture} learns from {model.task}, and '{given.label}' has none.")
    if salient_datasets and not model.task == salient_datasets[0].dataset.kind == "masks":
        raise CamoflowError("--salient is for camouflage models, and takes photos with masks.")
    if model.task == "boxes":
        labels = given_labels or _labels_of(datasets)
        model.settings = replace(model.settings, **label_settings(architecture, labels))
        _require_boxes_of(labels, datasets)
        datasets = [replace(given, dataset=narrowed_to(given.dataset, labels)) for given in datasets]

    key = digest(
        architecture_fingerprint(architecture),
        code_fingerprint(fit),
        start.fingerprint_with(model.settings) if start else model.settings_fingerprint(),
        seed,
        [version_of(given.dataset) for given in datasets],
        [version_of(given.dataset) for given in salient_datasets],
        teaching and (teaching.teacher, version_of(teaching.scenes.dataset)),
    )
    return TrainingPlan(
        architecture=architecture,
        task=model.task,
        settings=model.settings,
        data=datasets,
        salient=salient_datasets,
        teaching=teaching,
        start=start,
        seed=seed,
        device=own_device,
        key=key,
    )


def _open_usable(workspace: Workspace, sources: Sources) -> list[Data]:
    gone = rejected(workspace.store)
    return [replace(given, dataset=usable_part(given.dataset, gone)) for given in open_all(workspace, sources)]


def _labels_of(datasets: Sequence[Data]) -> tuple[str, ...]:
    """The kinds that pseudo data among them was made for, or else the first dataset's only label."""
    for given in datasets:
        kinds = kinds_of_request(given.dataset)
        if len(kinds) > 1:
            return kinds
    return (choose_label(datasets[0].dataset, None),)


def _require_boxes_of(labels: Sequence[str], datasets: Sequence[Data]) -> None:
    """Each kind must be in some dataset, and no dataset may call it by another name."""
    for given in datasets:
        require_labelled_alike(given.dataset, labels, given.label)
    known = {label for given in datasets for label in given.dataset.labels}
    for label in labels:
        if known and label not in known:
            raise unknown("label", label, known)
