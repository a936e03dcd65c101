"""The one table of models."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

import torch

from camoflow.components.errors import unknown
from camoflow.components.model import Model, ModelSettings

ARCHITECTURES = {
    "dinocod": "camoflow.components.cod.dinocod:DinoCod",
    "sinet": "camoflow.components.cod.sinet:Sinet",
    "pfnet": "camoflow.components.cod.pfnet:Pfnet",
    "c2fnet": "camoflow.components.cod.c2fnet:C2fnet",
    "zoomnet": "camoflow.components.cod.zoomnet:Zoomnet",
    "exemplar": "camoflow.components.discovery.exemplar:Exemplar",
    "odr": "camoflow.components.discovery.odr:Odr",
    "lost": "camoflow.components.discovery.seed_methods:Lost",
    "tokencut": "camoflow.components.discovery.seed_methods:TokenCut",
    "found": "camoflow.components.discovery.found:Found",
    "yolo": "camoflow.components.discovery.yolo:Yolo",
}
PLUGIN_GROUP = "camoflow.architectures"


def known_architectures() -> dict[str, str]:
    """Ours, and those that installed packages declare as entry points."""
    return {plugin.name: plugin.value for plugin in entry_points(group=PLUGIN_GROUP)} | ARCHITECTURES


def model_class(architecture: str) -> type[Model[Any]]:
    known = known_architectures()
    if architecture not in known:
        raise unknown("architecture", architecture, known)
    found: type[Model[Any]] = EntryPoint(architecture, known[architecture], PLUGIN_GROUP).load()
    return found


def new_model(architecture: str, settings: ModelSettings, device: torch.device, seed: int = 0) -> Model[Any]:
    """A model that is ready to train, with its pretrained backbone in place."""
    torch.manual_seed(seed)
    model = model_class(architecture)(settings)
    model.load_pretrained()
    return model.placed_on(device)


def parameter_count(architecture: str) -> int:
    """Of the default settings, leaving out a frozen backbone."""
    found = model_class(architecture)
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in found(found.Settings()).parameters())
