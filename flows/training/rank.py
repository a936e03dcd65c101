"""Run as a module, this is one of the processes of `train --processes`."""

import sys

from camoflow.components.errors import CamoflowError
from camoflow.components.support.runtime import reuse_freed_memory
from camoflow.flows.execution.ddp import join_group, rank_in_group
from camoflow.flows.training.plan import plan_training
from camoflow.flows.training.run import join_training, run_training
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace


def main() -> None:
    reuse_freed_memory()
    arguments = join_group()
    name = arguments.pop("name")
    registry = Registry(Tracker(Workspace.current()))
    try:
        plan = plan_training(registry.workspace, **arguments)
        if rank_in_group() == 0:
            run_training(registry, plan, name)
        else:
            join_training(registry, plan)
    except CamoflowError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
