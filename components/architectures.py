"""The one table of models."""

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any

from camoflow.components.errors import unknown
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import modules_fingerprint

if TYPE_CHECKING:  # stored predictions can be reused without loading torch
    import torch

    from camoflow.components.model import Model, ModelSettings

ARCHITECTURES = {
    "dinocod": "camoflow.components.cod.dinocod.model:DinoCod",
    "sinet": "camoflow.components.cod.baselines.sinet:Sinet",
    "pfnet": "camoflow.components.cod.baselines.pfnet:Pfnet",
    "c2fnet": "camoflow.components.cod.baselines.c2fnet:C2fnet",
    "zoomnet": "camoflow.components.cod.baselines.zoomnet:Zoomnet",
    "exemplar": "camoflow.components.discovery.exemplar.model:Exemplar",
    "student": "camoflow.components.discovery.student.model:Student",
    "odr": "camoflow.components.discovery.odr.model:Odr",
    "lost": "camoflow.components.discovery.baselines.seed_methods:Lost",
    "tokencut": "camoflow.components.discovery.baselines.seed_methods:TokenCut",
    "found": "camoflow.components.discovery.baselines.found:Found",
    "yolo": "camoflow.components.discovery.baselines.yolo:Yolo",
}
PLUGIN_GROUP = "camoflow.architectures"


def known_architectures() -> dict[str, EntryPoint]:
    """Ours, and those that installed packages declare as entry points."""
    plugins = {plugin.name: plugin for plugin in entry_points(group=PLUGIN_GROUP)}
    return plugins | {name: _entry_point(name) for name in ARCHITECTURES}


def model_class(architecture: str) -> type["Model[Any]"]:
    model_type: type[Model[Any]] = _entry_point(architecture).load()
    return model_type


def new_model(architecture: str, settings: "ModelSettings", device: "torch.device", seed: int = 0) -> "Model[Any]":
    """A model that is ready to train, with its pretrained backbone in place."""
    import torch

    torch.manual_seed(seed)
    model = model_class(architecture)(settings)
    model.load_pretrained()
    return model.placed_on(device)


def parameter_count(architecture: str) -> int:
    """Of the default settings, leaving out a frozen backbone."""
    import torch

    model_type = model_class(architecture)
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in model_type(model_type.Settings()).parameters())


def architecture_fingerprint(architecture: str) -> str:
    """Stands for all the code that a model of this architecture runs."""
    entry_point = _entry_point(architecture)
    return digest(
        entry_point.value, modules_fingerprint([entry_point.module], {"camoflow", *_packages_of(entry_point)})
    )


def plugin_fingerprint(architecture: str) -> str | None:
    """Stands for a plug-in's own code, without camoflow's. None for an architecture of ours."""
    if architecture in ARCHITECTURES:
        return None
    entry_point = _entry_point(architecture)
    return digest(entry_point.value, modules_fingerprint([entry_point.module], _packages_of(entry_point)))


def _entry_point(architecture: str) -> EntryPoint:
    if architecture in ARCHITECTURES:  # searching the installed packages takes a tenth of a second
        return EntryPoint(architecture, ARCHITECTURES[architecture], PLUGIN_GROUP)
    known = known_architectures()
    if architecture not in known:
        raise unknown("architecture", architecture, known)
    return known[architecture]


def _packages_of(entry_point: EntryPoint) -> set[str]:
    """The top-level packages and modules that were installed together with a model."""
    files = (entry_point.dist and entry_point.dist.files) or []
    installed = {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}
    return {entry_point.module.partition(".")[0], *installed}
