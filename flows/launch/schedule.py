"""`schedule` and `unschedule`."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike, fspath
from pathlib import Path

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.server.schemas.schedules import CronSchedule as ServerCronSchedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.asyncutils import run_coro_as_sync
from pydantic import ValidationError

from camoflow.components.errors import CamoflowError, unknown
from camoflow.flows.execution.notifications import stop_watching, watch_for_cancellations
from camoflow.flows.execution.prefect_session import prefect_server, uses_own_server
from camoflow.flows.recipes.paths import Anchor
from camoflow.flows.recipes.reading import read_recipe
from camoflow.flows.recipes.recipe import Recipe
from camoflow.infra.services.lifecycle import find_service
from camoflow.infra.services.mlflow_server import without_credentials
from camoflow.infra.services.prefect_deployments import GUEST_TAG, recipe_file, scheduled_nights
from camoflow.infra.services.prefect_server import POOL, ensure_pool
from camoflow.infra.store.locations import is_remote
from camoflow.infra.workspace import Workspace

_FLOW = "nightly"


@dataclass(frozen=True)
class Scheduled:
    deployment: str
    cron: str
    timezone: str
    worker_running: bool
    paused: bool
    next_run: datetime | None  # None while it is paused
    link: str


@dataclass(frozen=True)
class Unscheduled:
    deployments: list[str]  # several if a recipe's file was scheduled again under another name


def schedule(
    workspace: Workspace, recipe: str | PathLike[str], cron: str, timezone: str = "UTC", resume: bool = False
) -> Scheduled:
    """Have a worker run the recipe's night at these times.

    Scheduling a recipe's name again replaces its schedule. One that was paused stays so, unless `resume` is given.
    """
    next_run = _next_run(cron, timezone)
    chosen = read_recipe(recipe, with_data=True)
    file = Path(recipe).expanduser().resolve()
    _require_named_datasets(workspace, chosen, file)

    # It loads PyTorch, for which neither a mistake above nor `unschedule` should wait.
    from camoflow.flows.nightly import check_for_nights, nightly

    check_for_nights(workspace, chosen)
    with prefect_server(workspace), get_client(sync_client=True) as client:
        ensure_pool(client)
        paused, active = (False, True) if resume else _switches_of(client, chosen.name)
        deployment = RunnerDeployment.from_flow(
            nightly,
            chosen.name,
            schedules=[DeploymentScheduleCreate(schedule=CronSchedule(cron=cron, timezone=timezone), active=active)],
            paused=paused,
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            parameters={"recipe": str(file)},
            tags=[] if uses_own_server(workspace) else [GUEST_TAG],
            work_pool_name=POOL,
            job_variables={"env": {"CAMOFLOW_HOME": str(workspace.root), "CAMOFLOW_STORE": workspace.store_location}},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployment.apply()
        deployment_id = client.read_deployment_by_name(deployment.full_name).id
        watch_for_cancellations(workspace, client, deployment_id, file)
        ui_address = without_credentials(str(get_current_settings().ui_url)).rstrip("/")
    will_run = active and not paused
    return Scheduled(
        deployment=deployment.full_name,
        cron=cron,
        timezone=timezone,
        worker_running=find_service(workspace, "worker") is not None,
        paused=not will_run,
        next_run=next_run if will_run else None,
        link=f"{ui_address}/deployments/deployment/{deployment_id}",
    )


def unschedule(workspace: Workspace, recipe: str | PathLike[str]) -> Unscheduled:
    """End the schedule of a recipe, given as its file or its name. Past nights stay, and a running one finishes."""
    if uses_own_server(workspace) and not (workspace.root / "prefect").is_dir():
        raise CamoflowError(f"Nothing is scheduled in the workspace {workspace.root}.")
    with prefect_server(workspace), get_client(sync_client=True) as client:
        deployments = _deployments_of(workspace, fspath(recipe), scheduled_nights(client))
        for deployment in deployments:
            stop_watching(client, deployment.id)
            client.delete_deployment(deployment.id)
    return Unscheduled([f"{_FLOW}/{deployment.name}" for deployment in deployments])


def _next_run(cron: str, timezone: str) -> datetime:
    """By the code that Prefect's scheduler uses, so that the two agree when the clocks change."""
    advice = "Try --cron '0 2 * * *'."
    try:
        times = ServerCronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        raise CamoflowError(f"'{cron}' in {timezone} is no schedule: {error.errors()[0]['msg']}. {advice}") from error
    dates: list[datetime] | None = None
    with suppress(ValueError):  # its search for a date has given up
        dates = run_coro_as_sync(times.get_dates(n=1))
    if not dates:
        raise CamoflowError(f"'{cron}' never comes: no date matches it. {advice}")
    return dates[0]


@dataclass
class _DatasetNames(Anchor):
    """Collects the data of a recipe that is neither a folder nor on S3."""

    names: list[str] = field(default_factory=list)

    def data(self, source: str) -> str:
        if not is_remote(source) and not Path(source).is_absolute():
            self.names.append(source)
        return source


def _require_named_datasets(workspace: Workspace, recipe: Recipe, file: Path) -> None:
    """A missing folder with a plain name, such as `photos`, reads as the name of a dataset."""
    collector = _DatasetNames(file.parent)
    recipe.anchored(collector)
    for name in collector.names:
        if not workspace.store.has(name.partition("@")[0]):
            raise CamoflowError(
                f"'{file}' names data that is not there: '{name}' is neither a folder in {file.parent} "
                f"nor a dataset in the workspace {workspace.root}."
            )
        workspace.store.find(name)  # refuses a version that the dataset lacks


def _switches_of(client: SyncPrefectClient, name: str) -> tuple[bool, bool]:
    """Whether the deployment is paused, and whether its schedule is active. Either switch holds nights back."""
    for deployment in scheduled_nights(client):
        if deployment.name == name:
            active = not deployment.schedules or any(times.active for times in deployment.schedules)
            return deployment.paused, active
    return False, True


def _deployments_of(workspace: Workspace, recipe: str, nights: list[DeploymentResponse]) -> list[DeploymentResponse]:
    # The path is tried first, as the file may be gone or no longer parse.
    file = Path(recipe).expanduser().resolve()
    if from_file := [night for night in nights if recipe_file(workspace, night.parameters["recipe"]) == file]:
        return from_file
    name = read_recipe(file).name if file.is_file() else recipe.removeprefix(f"{_FLOW}/")
    if with_name := [night for night in nights if night.name == name]:
        return with_name
    raise unknown("schedule of", name, [night.name for night in nights])
