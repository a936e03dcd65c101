"""The one place that chooses where a step's jobs run: on a Dask cluster, in processes, or in this process."""

from collections.abc import Callable, Iterable, Sequence

from camoflow.components.support.resumable import Work
from camoflow.components.support.threads import cores
from camoflow.flows.execution.dask_cluster import has_cluster, run_on_cluster
from camoflow.flows.execution.process_pool import run_in_processes
from camoflow.infra.store.locations import is_remote
from camoflow.infra.workspace import Workspace

MIN_JOBS_FOR_PROCESSES = 500  # fewer are done before the processes would have started

# Builds the work, models included. It is sent to other processes, so it is a partial of a module's function.
type Setup[Job, Result] = Callable[[Workspace], Work[Job, Result]]


def on_workers[Job, Result](
    workspace: Workspace,
    setup: Setup[Job, Result],
    *,
    cluster_key: str | None = None,
    shard_size: int = 256,
    in_this_process: Work[Job, Result] | None = None,
) -> Work[Job, Result]:
    """The work that `setup` builds, done wherever suits it best. The results are the same everywhere.

    `cluster_key` stands for what `setup` builds. Without one the work stays on this machine, as it must if it reads
    local files. `in_this_process` is for work that fills the machine by itself, such as running a network.
    """

    def run(jobs: Sequence[Job]) -> Iterable[Result]:
        if cluster_key and has_cluster():
            return run_on_cluster(workspace, setup, jobs, cluster_key, shard_size)
        if in_this_process:
            return in_this_process(jobs)
        # With a remote store the uploads set the pace, and they run in threads.
        if len(jobs) >= MIN_JOBS_FOR_PROCESSES and cores() > 1 and not is_remote(workspace.store_location):
            return run_in_processes(workspace, setup, jobs)
        return setup(workspace)(jobs)

    return run
