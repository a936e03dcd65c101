"""`demo`: the real chain of both jobs, on images that it draws itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from camoflow.components.datasets.demo_images import draw_camouflage_demo, draw_litter_demo
from camoflow.components.datasets.demo_video import draw_drifting_litter
from camoflow.components.errors import unknown
from camoflow.flows.launch.run import run_flow
from camoflow.flows.recipes.reading import read_recipe
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.flows.study.study import StudyResult

JOBS = ("camdiff", "discovery")
_SHORT_TRAINING = {"batch_size": 8, "refiner_views": 400, "real_windows": 100, "self_training_rounds": 1}


def demo(
    workspace: Workspace,
    job: str | None = None,
    seed: int = 0,
    device: str = "auto",
    backbone: str = "facebook/dinov2-small",
) -> dict[str, "StudyResult"]:
    """Draw small datasets into the workspace's `demo` folder, write recipes beside them, and run those."""
    from camoflow.flows.execution.prefect_session import prefect_server

    if job is not None and job not in JOBS:
        raise unknown("job", job, JOBS)
    folder = workspace.folder("demo", f"seed-{seed}")
    draw_camouflage_demo(folder / "camouflage", seed)
    draw_litter_demo(folder / "litter", seed)
    draw_drifting_litter(folder / "litter/footage/stream.mp4", seed)
    backbone = str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone
    recipes: dict[str, dict[str, Any]] = {
        "camdiff": {
            "name": "demo",
            "train": "camouflage/train",
            "test": {"test": "camouflage/test"},
            "salient_train": "camouflage/salient",
            "salient_test": "camouflage/salient",
            "generate": {"generator": "paste", "objects": "camouflage/salient"},
            "training_sets": ["original", "generated", "generated+salient"],
            "models": {"dinocod": {"backbone": backbone, "input_side": 224, "epochs": 12}},
        },
        "discovery": {
            "name": "demo-bottles",
            "examples": "litter/examples",
            "scenes": "litter/scenes",
            "label": "bottle",
            "test": {"test": "litter/test"},
            "pseudo": {"images": 200, "backbone": backbone},
            "models": {"exemplar": {"backbone": backbone, "checker": backbone, **_SHORT_TRAINING}},
            "distil": {"epochs": 3, "views": 3000, "view_side": 128},
            "count": {"footage": "litter/footage", "out": "survey", "annotate": True, "title": "A drawn stream"},
        },
    }
    files = {name: folder / f"{name}.yaml" for name in ([job] if job else JOBS)}
    for name, file in files.items():
        recipe = {"job": name, **recipes[name], "seeds": [seed], "device": device}
        file.write_text(yaml.safe_dump(recipe, sort_keys=False), encoding="utf-8")
    with prefect_server(workspace):
        return {name: run_flow(workspace, read_recipe(file)) for name, file in files.items()}
