"""Summaries of requests, studies, nights and schedules."""

from typing import TYPE_CHECKING

from camoflow.flows.cli.output import grid, paragraph, say, show_findings
from camoflow.flows.cli.summaries.models import show_decision, show_discovered
from camoflow.flows.cli.summaries.scores import show_evaluation, show_table
from camoflow.flows.cli.summaries.totals import show_reported

if TYPE_CHECKING:
    from camoflow.flows.discovery import Discovered, ExamplesSheet
    from camoflow.flows.launch.schedule import Scheduled, Unscheduled
    from camoflow.flows.nightly import Night
    from camoflow.flows.study.study import StudyResult
    from camoflow.flows.study.surveying import Surveyed


def show_discovery(result: "Discovered | ExamplesSheet") -> None:
    from camoflow.flows.discovery import ExamplesSheet

    if not isinstance(result, ExamplesSheet):
        show_discovered(result)
        return
    show_findings(result.findings, limit=None)
    counts = ", ".join(f"{count} {label}" for label, count in result.cut_outs.items())
    say(f"Cut out {counts}. Look at {result.sheet}.", "If they are good, run the same command without --sheet-only.")


def show_result(result: "StudyResult | Night | Surveyed") -> None:
    """Of `run` or `night`."""
    from camoflow.flows.study.study import StudyResult
    from camoflow.flows.study.surveying import Surveyed

    if isinstance(result, Surveyed):
        _show_survey(result)
    elif isinstance(result, StudyResult):
        show_study(result)
    else:
        _show_night(result)


def _show_survey(surveyed: "Surveyed") -> None:
    show_findings(surveyed.counted.findings)
    say(surveyed.verdicts[0])
    show_reported(surveyed.reported)


def show_study(*results: "StudyResult") -> None:
    for result in results:
        for text in result.answer:
            say("", paragraph(text))
        for table in result.tables:
            show_table(table)
        for verdict in result.verdicts:
            say("", paragraph(verdict))
        rows = [(made.reference, made.samples, made.reused, len(made.findings)) for made in result.datasets]
        say("", grid(["dataset", "samples", "reused", "findings"], rows))
        say("", f"Report:  {result.report}", f"Samples: {result.browse_command}")
        if result.survey:
            say(f"Survey:  {result.survey.reported.page}")
    say("", "`camoflow up` starts MLflow, Prefect and FiftyOne, to compare the runs.")


def _show_night(night: "Night") -> None:
    if night.evaluation:
        show_evaluation(night.evaluation)
    say(f"The night of {night.date} made {night.model}.")
    show_decision(night.decision)
    if night.small_model:
        say(f"The small detector is {night.small_model}.")
    if night.survey:
        _show_survey(night.survey)


def show_scheduled(scheduled: "Scheduled") -> None:
    times = f"'{scheduled.cron}' ({scheduled.timezone})"
    if scheduled.paused:
        say(f"{scheduled.deployment} is set to {times}, but was paused and stays so. Add --resume to let it run.")
    else:
        say(f"{scheduled.deployment} runs at {times}, next on {scheduled.next_run:%a %Y-%m-%d at %H:%M}.")
    say(f"In Prefect: {scheduled.link}")
    if not scheduled.worker_running:
        say("It needs a worker, and none is running in this workspace: `camoflow up` starts one.")


def show_unscheduled(unscheduled: "Unscheduled") -> None:
    say(*(f"{deployment} is no longer scheduled." for deployment in unscheduled.deployments))
