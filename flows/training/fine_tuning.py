"""Training that starts from a finished camouflage model, instead of from a pretrained backbone."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch

from camoflow.components.errors import CamoflowError, require
from camoflow.components.model import Model, ModelSettings
from camoflow.components.support.hashing import digest
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.recipes.settings import build_settings
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Start:
    model: Predictor
    source: str  # by which another process opens the same model

    def settings_with(self, changes: Mapping[str, Any]) -> ModelSettings:
        """The model's own settings, but for these."""
        expected = f"none, as that of {self.model.reference} is used"
        require("backbone" not in changes, "backbone", changes.get("backbone"), expected)
        own: ModelSettings = self.model.model.settings
        return build_settings(type(own), asdict(own) | dict(changes), self.model.architecture)

    def fingerprint_with(self, settings: ModelSettings) -> str:
        """Stands for the weights and the settings, but not for where the backbone lies."""
        return digest(self.model.key, asdict(settings) | {"backbone": None})

    def new_model(self, settings: ModelSettings, seed: int = 0) -> Model[Any]:
        """With these settings and the starting weights, on the CPU."""
        torch.manual_seed(seed)
        trained = self.model.model
        model = type(trained)(settings)
        if model.frozen_networks:  # it may be asked to train one of those, whose weights no checkpoint holds
            model.load_pretrained()
        try:
            model.load_state_dict(model.state_dict() | trained.state_dict())
        except RuntimeError as error:
            raise CamoflowError(f"The weights of {self.model.reference} do not fit the changed settings.") from error
        return model


def open_start(workspace: Workspace, source: Source, architecture: str) -> Start:
    """The model that `source` names, which must be of this `architecture`."""
    model = open_model(workspace, source, "cpu")
    if model.task != "masks":
        raise CamoflowError(f"{model.reference} is a detector, and only camouflage models fine-tune. See `refit`.")
    if model.architecture != architecture:
        raise CamoflowError(f"{model.reference} is a {model.architecture}, so a {architecture} cannot start from it.")
    return Start(model=model, source=model.reference if model.registered else os.fspath(source))
