"""Make training data, train on it, and see whether it helped. Each command is a function of this package."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from camoflow.flows.demo import demo as demo
    from camoflow.flows.operations import down as down
    from camoflow.flows.operations import status as status
    from camoflow.flows.operations import up as up
    from camoflow.flows.recipes import init as init
    from camoflow.flows.runner import night as night
    from camoflow.flows.runner import run as run
    from camoflow.flows.scheduling import schedule as schedule
    from camoflow.flows.scheduling import unschedule as unschedule
    from camoflow.flows.steps.browse import browse as browse
    from camoflow.flows.steps.camdiff import generate_camdiff as generate_camdiff
    from camoflow.flows.steps.datasets import datasets as datasets
    from camoflow.flows.steps.datasets import export as export
    from camoflow.flows.steps.discover import discover as discover
    from camoflow.flows.steps.doctor import doctor as doctor
    from camoflow.flows.steps.evaluate import evaluate as evaluate
    from camoflow.flows.steps.gc import gc as gc
    from camoflow.flows.steps.ingest import ingest as ingest
    from camoflow.flows.steps.models import export_model as export_model
    from camoflow.flows.steps.models import models as models
    from camoflow.flows.steps.predict import predict as predict
    from camoflow.flows.steps.promotion import promote as promote
    from camoflow.flows.steps.promotion import rollback as rollback
    from camoflow.flows.steps.pseudo import generate_pseudo as generate_pseudo
    from camoflow.flows.steps.score import score as score
    from camoflow.flows.steps.train import train as train

__version__ = "0.2.0"

# The libraries read these as they are imported, so this is the last place where setting them works.
_TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "FIFTYONE_DO_NOT_TRACK": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
# PyTorch's idle threads otherwise spin so long that two busy processes slow each other tenfold.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "10000"}
for _variable, _value in (_TELEMETRY_OFF | _SHORT_SPIN).items():
    os.environ.setdefault(_variable, _value)

# Imported on first use, so that `score` does not wait for torch and `components` needs no MLflow.
_MODULES = {
    "browse": "steps.browse",
    "datasets": "steps.datasets",
    "demo": "demo",
    "discover": "steps.discover",
    "doctor": "steps.doctor",
    "down": "operations",
    "evaluate": "steps.evaluate",
    "export": "steps.datasets",
    "export_model": "steps.models",
    "gc": "steps.gc",
    "generate_camdiff": "steps.camdiff",
    "generate_pseudo": "steps.pseudo",
    "ingest": "steps.ingest",
    "init": "recipes",
    "models": "steps.models",
    "night": "runner",
    "predict": "steps.predict",
    "promote": "steps.promotion",
    "rollback": "steps.promotion",
    "run": "runner",
    "schedule": "scheduling",
    "score": "steps.score",
    "status": "operations",
    "train": "steps.train",
    "unschedule": "scheduling",
    "up": "operations",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'camoflow' has no attribute '{name}'")
    import_module("camoflow.components.runtime").reuse_freed_memory()
    return getattr(import_module(f"camoflow.flows.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
