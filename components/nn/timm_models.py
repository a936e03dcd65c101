"""Networks from timm, by hub id or folder."""

import json
from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.components.nn.weights import CONFIG_ONLY, locate_weights


def load_timm(folder: Path, **options: Any) -> Any:
    import timm

    try:
        return timm.create_model(f"local-dir:{folder}", pretrained=True, **options)
    except (OSError, KeyError, TypeError, RuntimeError) as error:
        raise CamoflowError(f"The weights in '{folder}' do not load as this kind of timm model: {error}") from error


def timm_skeleton(source: str, **options: Any) -> Any:
    """The architecture that `source` names, with random weights. timm's own ids say it without a download."""
    import timm

    name, arguments = source.removeprefix("timm/").partition("@")[0].partition(".")[0], {}
    if not source.startswith("timm/") or Path(source).is_dir():
        file = locate_weights(source, "backbone", CONFIG_ONLY) / "config.json"
        config = json.loads(file.read_bytes()) if file.is_file() else {}
        name, arguments = config.get("architecture", ""), config.get("model_args", {})
    if not timm.is_model(name):
        raise CamoflowError(
            f"The setting 'backbone' is '{source}'; expected a timm model, such as timm/resnet50.tv_in1k."
        )
    return timm.create_model(name, **arguments | options)
