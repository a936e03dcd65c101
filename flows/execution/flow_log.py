"""What a flow says as it runs, sent to its page in Prefect and to a file."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import wraps

from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run

from camoflow.components.support.progress import detail_log
from camoflow.flows.recipes.recipe import Recipe
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)


def name_of_study() -> str:
    """What Prefect calls a run of a flow that takes a `recipe`."""
    return f"{flow_run.get_parameters()['recipe'].name} {datetime.now():%Y-%m-%d %H:%M}"


def logged[AnyRecipe: Recipe, Result](
    flow: Callable[[Workspace, AnyRecipe], Result],
) -> Callable[[Workspace, AnyRecipe], Result]:
    """`flow` within `flow_log`."""

    @wraps(flow)
    def with_log(workspace: Workspace, recipe: AnyRecipe) -> Result:
        with flow_log(workspace, recipe.name):
            return flow(workspace, recipe)

    return with_log


@contextmanager
def flow_log(workspace: Workspace, name: str) -> Iterator[None]:
    """Within a flow: its steps, warnings and progress go to Prefect, and to `logs/<name>-<time>.log`."""
    file = workspace.folder("logs") / f"{name}-{datetime.now():%Y-%m-%d-%H%M%S}.log"
    to_file = logging.FileHandler(file, encoding="utf-8")
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
    to_prefect = APILogHandler()
    to_prefect.addFilter(_OfThisRun())
    _drop_routine_task_lines()

    main_log = logging.getLogger("camoflow")
    level_before = main_log.level
    if not main_log.isEnabledFor(logging.INFO):
        main_log.setLevel(logging.INFO)
    for logger in (main_log, detail_log):
        logger.addHandler(to_file)
        logger.addHandler(to_prefect)
    try:
        log.info("This run's log is %s", file)
        yield
    except BaseException as error:
        # Prefect records the error itself, and the command line prints it.
        failure = {"levelno": logging.ERROR, "levelname": "ERROR", "msg": str(error) or type(error).__name__}
        to_file.handle(logging.makeLogRecord(failure))
        raise
    finally:
        for logger in (main_log, detail_log):
            logger.removeHandler(to_file)
            logger.removeHandler(to_prefect)
        main_log.setLevel(level_before)
        to_file.close()


class _OfThisRun(logging.Filter):
    """Prefect finds the run from the context, which our worker threads do not share."""

    def __init__(self) -> None:
        super().__init__()
        self.flow_run_id = flow_run.get_id()

    def filter(self, record: logging.LogRecord) -> bool:
        record.flow_run_id = self.flow_run_id
        record.name = "camoflow"  # a module's whole name takes three lines of the page
        return True


def _drop_routine_task_lines() -> None:
    logging.getLogger("prefect.task_runs").addFilter(_says_more_than_completed)


def _says_more_than_completed(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Finished in state Completed")
