"""`train`."""

import sys
from typing import Any

from filelock import FileLock

from camoflow.components.devices import choose_device, group_size, require_a_gpu_each
from camoflow.components.errors import require
from camoflow.flows.execution.ddp import rank_in_group, run_group
from camoflow.flows.inputs.data import Sources
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.training import rank
from camoflow.flows.training.plan import plan_training
from camoflow.flows.training.registration import Trained, register_run
from camoflow.flows.training.run import finished_run, join_training, run_training
from camoflow.infra.store.datasets import check_name
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, uses_store


@uses_store
def train(
    workspace: Workspace,
    /,
    architecture: str,
    data: Sources,
    name: str,
    salient: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    processes: int = 1,
    *,
    start_from: Source | None = None,
    leave_champion: bool = False,
    **settings: Any,
) -> Trained:
    """Train a model, log the run to MLflow, and register the result. An interrupted call resumes when repeated.

    Args:
        architecture: One of those that `models` lists.
        data: One or more datasets or folders. Their test splits are never used.
        name: The model becomes its newest version. If the name is in use, the better version is its default.
        salient: Photos of obvious objects, with masks, which a camouflage model learns to leave alone.
        seed: Seeds every random choice.
        device: "auto", "cpu", "cuda" or "cuda:1".
        processes: How many processes or GPUs share each batch. `accelerate launch` works too.
        start_from: A camouflage model of this architecture, or its file, to fine-tune. Its settings are the defaults.
        leave_champion: If the name has a champion, leave it without a comparison.
        settings: The fields of the architecture's `Settings`. A detector's `label` says which boxes it learns, and
            a list names several kinds. Pseudo data needs none.

    Returns:
        The registered version, its validation figures, and how it compares with the name's previous default.
    """
    check_name(name)
    require(processes >= 1, "processes", processes, "at least 1")
    require_a_gpu_each(processes, choose_device(device))
    is_launched = group_size() > 1  # by `accelerate launch`, so every process of the group is here
    if not is_launched:  # or the processes might not agree on what is rejected
        collect_reviews(workspace, start_database=False)
    arguments: dict[str, Any] = {"architecture": architecture, "seed": seed, "device": device, "settings": settings}
    plan = plan_training(workspace, data=data, salient=salient, start_from=start_from, **arguments)
    registry = Registry(Tracker(workspace))
    if rank_in_group() > 0:
        join_training(registry, plan)
        sys.exit()

    # A second caller waits, and then finds the work done.
    with FileLock(workspace.cache("training") / f"{plan.key}.lock"):
        # In a launched group the other processes are training already, so this one must too.
        run = earlier_run = None if is_launched else finished_run(registry, plan.task, plan.key)
        if run is None and processes > 1:
            arguments["data"] = {given.label: given.entry.reference for given in plan.data}
            arguments["salient"] = {given.label: given.entry.reference for given in plan.salient}
            arguments["start_from"] = plan.start and plan.start.source
            run_group(workspace, rank.__name__, processes, arguments | {"name": name})
            run = finished_run(registry, plan.task, plan.key)
        if run is None:
            run = run_training(registry, plan, name)

    candidate = RegisteredModel(name=name, version=0, architecture=architecture, task=plan.task, run_id=run.id)
    return register_run(
        registry, candidate, reused=earlier_run is not None, device=device, leave_champion=leave_champion
    )
