"""`demo`: the real chain, on images that it draws itself."""

from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from camoflow.components.demo_images import draw_camouflage_demo
from camoflow.flows.runner import run
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.flows.camdiff import StudyResult


def demo(seed: int = 0, device: str = "auto", backbone: str = "facebook/dinov2-small") -> "StudyResult":
    """Draw small datasets into the workspace's `demo` folder, write a recipe beside them, and run it."""
    folder = Workspace.current().folder("demo", f"seed-{seed}")
    draw_camouflage_demo(folder, seed)
    recipe = {
        "job": "camdiff",
        "name": "demo",
        "train": "train",
        "test": {"test": "test"},
        "salient_train": "salient",
        "salient_test": "salient",
        "generate": {"generator": "paste", "objects": "salient"},
        "models": {
            "dinocod": {
                "backbone": str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone,
                "input_side": 224,
            }
        },
        "seeds": [seed],
        "device": device,
    }
    (folder / "camdiff.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False), encoding="utf-8")
    return run(folder / "camdiff.yaml")
