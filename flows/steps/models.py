"""`models`."""

from dataclasses import dataclass
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True)
class Catalogue:
    architectures: dict[str, dict[str, Any]]  # name → task, parameters, and how many objects a detector finds
    registered: list[RegisteredModel]


def models(workspace: Workspace) -> Catalogue:
    """The architectures, and every registered version. `parameters` leaves out frozen backbones."""
    from camoflow.components.architectures import known_architectures, model_class, parameter_count
    from camoflow.components.discovery.detector import Detector

    def count(architecture: str) -> int | None:
        try:
            return parameter_count(architecture)
        except CamoflowError:  # it depends on a backbone or an extra that is not at hand
            return None

    registry = Registry(Tracker(workspace))
    architectures: dict[str, dict[str, Any]] = {}
    for name in known_architectures():
        kind = model_class(name)
        architectures[name] = {"task": kind.task, "parameters": count(name)}
        architectures[name] |= {"finds": kind.finds} if issubclass(kind, Detector) else {}
    return Catalogue(architectures, [model for name in registry.names() for model in registry.versions(name)])
