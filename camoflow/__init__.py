"""Make training data, train on it, and see whether it helped. Each command is a function of this package."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from camoflow.flows.api import in_current_workspace
    from camoflow.flows.demo import demo as _demo
    from camoflow.flows.discovery import discover as _discover
    from camoflow.flows.launch.run import night as _night
    from camoflow.flows.launch.run import run as _run
    from camoflow.flows.launch.schedule import schedule as _schedule
    from camoflow.flows.launch.schedule import unschedule as _unschedule
    from camoflow.flows.steps.browse import browse as _browse
    from camoflow.flows.steps.check import check as _check
    from camoflow.flows.steps.count import count as _count
    from camoflow.flows.steps.datasets import datasets as _datasets
    from camoflow.flows.steps.distil import distil as _distil
    from camoflow.flows.steps.doctor import doctor as _doctor
    from camoflow.flows.steps.evaluate import evaluate as _evaluate
    from camoflow.flows.steps.export import export as _export
    from camoflow.flows.steps.export_model import export_model as _export_model
    from camoflow.flows.steps.gc import gc as _gc
    from camoflow.flows.steps.generate_camdiff import generate_camdiff as _generate_camdiff
    from camoflow.flows.steps.generate_pseudo import generate_pseudo as _generate_pseudo
    from camoflow.flows.steps.import_model import import_model as _import_model
    from camoflow.flows.steps.ingest import ingest as _ingest
    from camoflow.flows.steps.init import init as init
    from camoflow.flows.steps.load import load as load
    from camoflow.flows.steps.models import models as _models
    from camoflow.flows.steps.predict import predict as _predict
    from camoflow.flows.steps.promotion import hold as _hold
    from camoflow.flows.steps.promotion import promote as _promote
    from camoflow.flows.steps.promotion import release as _release
    from camoflow.flows.steps.promotion import rollback as _rollback
    from camoflow.flows.steps.refit import refit as _refit
    from camoflow.flows.steps.remove import remove as _remove
    from camoflow.flows.steps.report import report as report
    from camoflow.flows.steps.sample import sample as sample
    from camoflow.flows.steps.score import score as score
    from camoflow.flows.steps.services import down as _down
    from camoflow.flows.steps.services import status as _status
    from camoflow.flows.steps.services import up as _up
    from camoflow.flows.steps.train import train as _train

    browse = in_current_workspace(_browse)
    check = in_current_workspace(_check)
    count = in_current_workspace(_count)
    datasets = in_current_workspace(_datasets)
    demo = in_current_workspace(_demo)
    discover = in_current_workspace(_discover)
    distil = in_current_workspace(_distil)
    doctor = in_current_workspace(_doctor)
    down = in_current_workspace(_down)
    evaluate = in_current_workspace(_evaluate)
    export = in_current_workspace(_export)
    export_model = in_current_workspace(_export_model)
    gc = in_current_workspace(_gc)
    generate_camdiff = in_current_workspace(_generate_camdiff)
    generate_pseudo = in_current_workspace(_generate_pseudo)
    hold = in_current_workspace(_hold)
    import_model = in_current_workspace(_import_model)
    ingest = in_current_workspace(_ingest)
    models = in_current_workspace(_models)
    night = in_current_workspace(_night)
    predict = in_current_workspace(_predict)
    promote = in_current_workspace(_promote)
    refit = in_current_workspace(_refit)
    release = in_current_workspace(_release)
    remove = in_current_workspace(_remove)
    rollback = in_current_workspace(_rollback)
    run = in_current_workspace(_run)
    schedule = in_current_workspace(_schedule)
    status = in_current_workspace(_status)
    train = in_current_workspace(_train)
    unschedule = in_current_workspace(_unschedule)
    up = in_current_workspace(_up)

__version__ = "0.3.0"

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
    "check": "steps.check",
    "count": "steps.count",
    "datasets": "steps.datasets",
    "demo": "demo",
    "discover": "discovery",
    "distil": "steps.distil",
    "doctor": "steps.doctor",
    "down": "steps.services",
    "evaluate": "steps.evaluate",
    "export": "steps.export",
    "export_model": "steps.export_model",
    "gc": "steps.gc",
    "generate_camdiff": "steps.generate_camdiff",
    "generate_pseudo": "steps.generate_pseudo",
    "hold": "steps.promotion",
    "import_model": "steps.import_model",
    "ingest": "steps.ingest",
    "init": "steps.init",
    "load": "steps.load",
    "models": "steps.models",
    "night": "launch.run",
    "predict": "steps.predict",
    "promote": "steps.promotion",
    "refit": "steps.refit",
    "release": "steps.promotion",
    "remove": "steps.remove",
    "report": "steps.report",
    "rollback": "steps.promotion",
    "run": "launch.run",
    "sample": "steps.sample",
    "schedule": "launch.schedule",
    "score": "steps.score",
    "status": "steps.services",
    "train": "steps.train",
    "unschedule": "launch.schedule",
    "up": "steps.services",
}
_NEED_NO_WORKSPACE = ("init", "load", "report", "sample", "score")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'camoflow' has no attribute '{name}'")
    function = getattr(import_module(f"camoflow.flows.{_MODULES[name]}"), name)
    if name not in _NEED_NO_WORKSPACE:
        function = import_module("camoflow.flows.api").in_current_workspace(function)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted(_MODULES)
