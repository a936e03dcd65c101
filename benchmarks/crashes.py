"""`kill -9` a night at seeded points, run it again, and check what must hold.

python -m benchmarks.crashes [--points 20]
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import httpx
import yaml

import camoflow
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.infra.services.lifecycle import running
from camoflow.infra.services.prefect_login import prefect_login
from camoflow.infra.services.prefect_server import prefect_service
from camoflow.infra.store.manifest import ROLES
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

# For each stage, a function that it calls, and how often at least. The process dies as it enters one of those calls.
STAGES = {
    "ingestion": ("camoflow.components.datasets.ingest.reading._read_photo", 24),
    "generation": ("camoflow.components.camdiff.paste.PasteGenerator._paste", 300),
    "training": ("camoflow.components.cod.dinocod.model.DinoCod.loss", 12),
    "publishing": ("camoflow.infra.store.disk.DiskStorage.create", 4),
}
SHARD = 128
NIGHT = "2027-01-02"


class Crashes:
    """A workspace with one good night behind it, new photos waiting, and the outcome of an undisturbed second night."""

    def __init__(self, folder: Path, backbone: str) -> None:
        self.folder, self.backbone, self.stack = folder, backbone, ExitStack()

    def __enter__(self) -> Self:
        try:
            self._prepare()
        except BaseException:
            self.stack.close()
            raise
        return self

    def _prepare(self) -> None:
        prefect_home = Workspace(self.folder / "prefect", "")
        address = self.stack.enter_context(running(prefect_home, prefect_service(prefect_home)))
        login = prefect_login(prefect_home)
        environment = {
            "CAMOFLOW_HOME": str(self.folder / "home"),
            "PREFECT_API_URL": f"{address}/api",
            "PREFECT_API_AUTH_STRING": login,
        }
        self.stack.enter_context(patch.dict(os.environ, environment))
        name, _, password = login.partition(":")
        self.api = httpx.Client(base_url=f"{address}/api", auth=(name, password), timeout=60)
        recipe = {
            "job": "camdiff",
            "name": "moths",
            "train": "train",
            "test": {"camo": "test"},
            "generate": {"generator": "paste", "objects": "salient", "variants": 8},
            "models": {"dinocod": {"backbone": self.backbone, "input_side": 56, "epochs": 4}},
            "browse": False,
        }
        (self.folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        draw_camouflage_demo(self.folder, train=16, test=4)
        self._night("2027-01-01")
        draw_camouflage_demo(self.folder, train=40, test=4)
        shutil.copytree(self.folder / "home", self.folder / "before")
        self.undisturbed = self._night(NIGHT)

    def __exit__(self, *error: object) -> None:
        self.stack.close()

    def kill_and_rerun(self, stage: str, seed: int) -> list[str]:
        """What went wrong; empty if nothing did."""
        shutil.rmtree(self.folder / "home")
        shutil.copytree(self.folder / "before", self.folder / "home")
        calls = STAGES[stage][1]
        fatal_call = random.Random(f"{stage} {seed}").randint(calls // 2 if seed == 0 else 1, calls)
        killed = self._night(NIGHT, stage, fatal_call)
        workspace = Workspace.current()
        store, registry = workspace.store, Registry(Tracker(workspace))
        checks = {"the process was killed": killed is None, "the champion stayed": registry.find("moths").version == 1}
        # Reading checks each file against its hash.
        for dataset in (store.load(entry) for name in store.names() for entry in store.versions(name)):
            for blob in {blob for role in ROLES for sample in getattr(dataset, role) for blob in sample.blobs}:
                store.blobs.read(blob)
        checks["the champion loads"] = (registry.checkpoint(registry.find("moths")) / "weights.safetensors").exists()

        rerun = self._night(NIGHT, stage)
        assert rerun and self.undisturbed
        versions = [[(d["name"], d["version"]) for d in night["datasets"]] for night in (rerun, self.undisturbed)]
        checks["the same dataset versions"] = versions[0] == versions[1]
        checks["the same scores"] = rerun["evaluation"]["datasets"] == self.undisturbed["evaluation"]["datasets"]
        redone = fatal_call - 1 + rerun["calls"][stage] - self.undisturbed["calls"][stage]
        allowed = self.undisturbed["calls"][stage] // 4 if stage == "training" else SHARD + 8
        checks[f"at most a shard or an epoch was redone ({redone} calls)"] = redone <= allowed
        experiments = [experiment.experiment_id for experiment in registry.client.search_experiments()]
        checks["no MLflow run is running"] = not registry.client.search_runs(
            experiments, "attributes.status = 'RUNNING'"
        )
        for kind in ("flow_runs", "task_runs"):
            unfinished = {kind: {"state": {"type": {"any_": ["RUNNING"]}}}}
            still_running = self.api.post(f"/{kind}/filter", json=unfinished).raise_for_status().json()
            checks[f"no Prefect {kind} are running"] = not still_running
        return [check for check, held in checks.items() if not held]

    def _night(self, date: str, stage: str = "", fatal_call: int = 0) -> dict[str, Any] | None:
        arguments = ["--night", str(self.folder / "recipe.yaml"), date, stage, str(fatal_call)]
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.crashes", *arguments],
            cwd=Path(__file__).parent.parent,
            capture_output=True,
            text=True,
        )
        if done.returncode == -signal.SIGKILL:
            return None
        assert done.returncode == 0, done.stderr
        return dict(json.loads(done.stdout.splitlines()[-1]))


def night_that_may_die(recipe: str, date: str, fatal_stage: str, fatal_call: int) -> None:
    from pkgutil import resolve_name

    from camoflow.flows.cli.output import as_json, vars_of

    calls: dict[str, list[None]] = {stage: [] for stage in STAGES}

    def counted(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            calls[stage].append(None)
            if stage == fatal_stage and 0 < fatal_call <= len(calls[stage]):
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args)

        return call

    for stage, (target, _) in STAGES.items():
        patch(target, counted(stage, resolve_name(target))).start()
    night = camoflow.night(recipe, date)
    print(as_json(vars_of(night) | {"calls": {stage: len(made) for stage, made in calls.items()}}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=20)
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    parser.add_argument("--night", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.night:
        recipe, date, stage, call = options.night
        return night_that_may_die(recipe, date, stage, int(call))
    failures = 0
    with tempfile.TemporaryDirectory() as folder, Crashes(Path(folder), options.backbone) as crashes:
        for point in range(options.points):
            seed, stage = point // len(STAGES), list(STAGES)[point % len(STAGES)]
            faults = crashes.kill_and_rerun(stage, seed)
            failures += bool(faults)
            print(f"{stage}, seed {seed}: {'; '.join(f'NOT {fault}' for fault in faults) or 'recovered'}", flush=True)
    sys.exit(failures)


if __name__ == "__main__":
    main()
