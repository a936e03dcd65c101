"""The settings of each generator and model, checked before any work starts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from camoflow.components.architectures import model_class
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS, GENERATORS, GenerationSettings
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.pseudo.settings import PseudoSettings, preset_named
from camoflow.flows.recipes.settings import build_settings

if TYPE_CHECKING:
    from camoflow.components.model import Model


def generator_settings(
    generator: str, has_objects: bool, preset: str = "default", **settings: Any
) -> GenerationSettings:
    """The settings of CamDiff's `generator`: those of the `preset`, overridden by `settings`."""
    if generator not in GENERATORS:
        raise unknown("generator", generator, GENERATORS)
    if generator == "paste" and not has_objects:
        raise CamoflowError("The paste generator needs `objects`: images with masks, to cut the objects from.")
    if generator != "paste" and has_objects:
        raise CamoflowError(f"`objects` is for the paste generator, but the generator is '{generator}'. Choose paste.")
    presets = DIFFUSION_PRESETS if generator == "diffusion" else {"default": {}}
    if preset not in presets:
        raise unknown(f"preset of {generator} called", str(preset), presets)
    values = presets[preset] | settings
    return build_settings(GENERATORS[generator], values, generator, ("generator", "objects", "preset"))


def pseudo_settings(preset: str, settings: dict[str, Any]) -> PseudoSettings:
    """The settings of pseudo data: those of the `preset`, overridden by `settings`."""
    return build_settings(PseudoSettings, preset_named(preset).pseudo | settings, "pseudo data")


def label_settings(architecture: str, labels: Sequence[str]) -> dict[str, Any]:
    """The settings that make a detector find `labels`. Several are refused if it cannot tell kinds apart."""
    if len(labels) == 1:
        return {"label": labels[0]}
    if not getattr(model_class(architecture), "tells_kinds_apart", False):
        raise CamoflowError(
            f"{architecture} cannot tell kinds apart, but {len(labels)} are asked for: {', '.join(labels)}. "
            "Give one --label, or use the default detector, exemplar."
        )
    return {"kinds": tuple(labels)}


def blank_model(architecture: str, settings: Mapping[str, Any], task: str | None = None) -> "Model[Any]":
    """An untrained model whose settings are valid and whose pretrained weights are at hand.

    With a `task`, "masks" or "boxes", a model that does the other is refused.
    """
    model_type = model_class(architecture)
    if task not in (None, model_type.task):
        raise CamoflowError(
            f"{architecture} predicts {model_type.task}, and this job needs a model that predicts {task}."
        )
    model = model_type(build_settings(model_type.Settings, settings, architecture))
    model.pretrained_weights()
    return model
