"""Networks from timm, by hub id or folder."""

from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.components.nn.weights import backbone_config


def load_timm(folder: Path, **options: Any) -> Any:
    """The network in `folder`, with its weights. `options` go to `timm.create_model`."""
    import timm

    try:
        return timm.create_model(f"local-dir:{folder}", pretrained=True, **options)
    except (OSError, KeyError, TypeError, RuntimeError) as error:
        raise CamoflowError(f"The weights in '{folder}' do not load as this kind of timm model: {error}") from error


def timm_skeleton(source: str, **options: Any) -> Any:
    """The architecture that `source` names, with random weights. `options` go to `timm.create_model`."""
    import timm

    config = skeleton_config(source)
    name = config.get("architecture", "")
    arguments = config.get("model_args", {})
    if not timm.is_model(name):
        raise CamoflowError(
            f"The setting 'backbone' is '{source}'; expected a timm model, such as timm/resnet50.tv_in1k."
        )
    return timm.create_model(name, **(arguments | options))


def skeleton_config(source: str) -> dict[str, Any]:
    """As much of the configuration of the network that `source` names as it takes to build it without weights."""
    if source.startswith("timm/") and not Path(source).is_dir():
        # timm's own ids are "timm/architecture.tag@revision", so nothing has to be downloaded.
        without_revision = source.removeprefix("timm/").partition("@")[0]
        return {"architecture": without_revision.partition(".")[0]}
    return backbone_config(source)
