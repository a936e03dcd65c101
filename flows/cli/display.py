"""Results for people, or with `--json` for programs."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table as RichTable

from camoflow.components.datasets.sample import Finding, some_of_each

if TYPE_CHECKING:
    from camoflow.components.reports.tables import Table
    from camoflow.components.scoring.map_files import Scored
    from camoflow.components.survey.outputs import Predicted
    from camoflow.flows.inputs.publishing import Published
    from camoflow.flows.judging.retraining import Comparison
    from camoflow.flows.launch.schedule import Scheduled, Unscheduled
    from camoflow.flows.nightly import Night
    from camoflow.flows.steps.check import Checked
    from camoflow.flows.steps.datasets import Exported
    from camoflow.flows.steps.discover import Discovered
    from camoflow.flows.steps.doctor import Check
    from camoflow.flows.steps.evaluate import Evaluation
    from camoflow.flows.steps.gc import Collected
    from camoflow.flows.steps.models import Catalogue, ExportedModel
    from camoflow.flows.steps.remove import Removed
    from camoflow.flows.steps.services import ServiceStatus
    from camoflow.flows.steps.train import Trained
    from camoflow.flows.study.progress import StudyResult
    from camoflow.infra.store.datasets import DatasetVersion
    from camoflow.infra.tracking.decisions import Decision

_FINDINGS_SHOWN = 3  # of each fault
_KINDS = {"images": "without labels", "masks": "with masks", "boxes": "with boxes"}
_WIDTH_OFF_TERMINAL = 160


def as_json(result: object) -> str:
    return json.dumps(result, default=lambda x: vars_of(x) if dataclasses.is_dataclass(x) else str(x))


def vars_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def say(*things: object) -> None:
    # Without markup, a file called [red] is printed as such.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OFF_TERMINAL
    for thing in things:
        console.print(_printable(thing) if isinstance(thing, str) else thing, soft_wrap=isinstance(thing, str))


def _printable(text: str) -> str:
    """A file's name must not give the terminal orders."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def grid(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> RichTable:
    table = RichTable(box=None, header_style="bold", pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(
            *(
                f"{cell:.4f}" if isinstance(cell, float) else "–" if cell is None else _printable(str(cell))
                for cell in row
            )
        )
    return table


def show_table(table: "Table") -> None:
    say("", table.title, grid(table.columns, table.rows), table.note)


def show_findings(findings: Sequence[Finding], limit: int | None = _FINDINGS_SHOWN) -> None:
    shown = some_of_each(findings, limit or len(findings))
    for finding in shown:
        say(f"  {finding.kind.replace('_', ' ')}: {finding.file}: {finding.detail}")
    if rest := Counter(finding.fault for finding in findings) - Counter(finding.fault for finding in shown):
        say(f"  … and {', '.join(f'{count} more {fault}' for fault, count in rest.items())}; --json lists them all")


def show_published(published: "Published") -> None:
    show_findings(published.findings)
    accepted, rejected = (published.counts.get(f"{kind}_candidates", 0) for kind in ("accepted", "rejected"))
    if accepted or rejected:
        others = "; `browse` shows the others" if rejected else ""
        total = accepted + rejected
        say(f"{accepted} of {total} candidates were accepted ({accepted / total:.0%}){others}.")
    say(
        f"Stored {published.reference}: {published.samples} samples {_KINDS[published.kind]} "
        f"({_counts(published.counts)}; {published.reused} reused)."
    )


def show_datasets(entries: Sequence["DatasetVersion"], in_detail: bool) -> None:
    if not entries:
        say("No datasets yet. Try `camoflow ingest PATH --name NAME`, or `camoflow demo`.")
        return
    rows = [(e.name, e.version, e.kind, e.samples, len(e.findings), e.origin["step"], e.created) for e in entries]
    say(grid(["name", "version", "kind", "samples", "findings", "made by", "created"], rows))
    if in_detail:
        entry = entries[-1]
        say("", f"{entry.reference}: {_counts(entry.counts)}", *(f"  {k}: {v}" for k, v in entry.origin.items()))
        say(f"  contract: {'; '.join(entry.contract)}")
        show_findings(entry.findings, None)


def show_catalogue(catalogue: "Catalogue") -> None:
    rows = [
        (name, a["task"], a.get("finds"), a["parameters"] and f"{a['parameters']:,}")
        for name, a in catalogue.architectures.items()
    ]
    say(grid(["architecture", "task", "finds", "parameters"], rows), "")
    registered = [(m.name, m.version, m.architecture, ", ".join(m.aliases)) for m in catalogue.registered]
    say(grid(["model", "version", "architecture", "aliases"], registered) if registered else "No trained models yet.")


def show_metrics(columns: Mapping[str, Mapping[str, float]]) -> None:
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics)
    say(grid(["", *columns], [[name, *(metrics.get(name) for metrics in columns.values())] for name in names]))


def show_evaluation(evaluation: "Evaluation") -> None:
    columns = {}
    for label, scores in evaluation.datasets.items():
        columns[label] = {"images": scores.images, **scores.metrics}
        if scores.leaked or scores.unchecked:
            columns[f"{label} with {'leaks' if scores.leaked else 'unchecked images'}"] = {
                "images": scores.all_images.images,
                **scores.all_images.metrics,
            }
    show_metrics(columns)
    say(f"Scores for each image of {evaluation.model}, and its worst cases, are in MLflow run {evaluation.run_id}.")


def show_trained(trained: "Trained") -> None:
    show_metrics({trained.reference: trained.metrics})
    work = "An earlier run had done this already" if trained.reused else "Trained"
    say(f"{work}: the model is registered as {trained.reference}, and its curves are in MLflow run {trained.run_id}.")
    show_comparison(trained.comparison, trained.reference)


def show_comparison(comparison: "Comparison | None", new: str) -> None:
    if comparison is None:
        return
    if comparison.photos:
        say("", f"On {comparison.photos} labelled photos:")
        show_metrics({f"before ({comparison.previous})": comparison.before, f"after ({new})": comparison.after})
    say(comparison.in_words)


def show_predicted(predicted: "Predicted | Discovered") -> None:
    show_findings(predicted.findings)
    say(f"Found {predicted.objects} objects in {predicted.images} images. The results are in {predicted.out}.")


def show_scored(scored: "Scored") -> None:
    show_findings(scored.findings)
    show_metrics({"score": {"images": scored.images, **scored.metrics}})
    if "s_measure" in scored.metrics:
        say("As the benchmark demands, each map was stretched to the full range first.")


def show_discovered(found: "Discovered") -> None:
    show_predicted(found)
    say(f"The detector is {found.model}; it keeps boxes that score {found.threshold:.2f} or more.")
    show_comparison(found.comparison, found.model)


def show_exported(exported: "Exported") -> None:
    show_findings(exported.findings)
    say(f"Wrote {exported.samples} samples to {exported.out}.")


def show_exported_model(exported: "ExportedModel") -> None:
    side, difference = exported.input_side, exported.largest_difference
    say(f"Wrote {exported.out}. It takes 1×{side}×{side}×3 uint8 RGB, and is within {difference:.1e} of PyTorch.")


def show_study(*results: "StudyResult") -> None:
    for result in results:
        rows = [(made.reference, made.samples, made.reused, len(made.findings)) for made in result.datasets]
        say("", grid(["dataset", "samples", "reused", "findings"], rows))
        for table in result.tables:
            show_table(table)
        say("", *result.verdicts, f"Report:  {result.report}", f"Samples: {result.browse_command}")
    say("", "`camoflow up` starts MLflow, Prefect and FiftyOne, to compare the runs.")


def show_night(night: "Night") -> None:
    if night.evaluation:
        show_evaluation(night.evaluation)
    say(f"The night of {night.date} made {night.model}.")
    show_decision(night.decision)


def show_decision(decision: "Decision") -> None:
    if decision.champion is None:
        say(f"There is no champion, so '{decision.name}' means its newest version: {decision.reason}.")
        return
    verb = "is now" if decision.action in ("promoted", "rolled_back") else "is still"
    say(f"The champion {verb} {decision.name}@{decision.champion}: {decision.reason}.")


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


def show_services(services: Mapping[str, "ServiceStatus"]) -> None:
    rows = [(name, s.state, s.address, s.memory_mb, s.log) for name, s in services.items()]
    say(grid(["service", "state", "address", "MB", "log"], rows))
    prefect = services["prefect"]
    if prefect.login:
        say(f"To log in to Prefect, paste the whole of {prefect.login}.")
        say("Its commands, such as `prefect deploy`, take the same text as PREFECT_API_AUTH_STRING.")
    elif prefect.state == "running":
        say("Prefect is running without a password. `camoflow up` restarts it with one.")
    for name, service in services.items():
        if service.state == "died":
            say(f"{name} has died; see {service.log}. `camoflow up` starts it again.")
    if any(service.state == "moved" for service in services.values()):
        say("The workspace has moved, and its services still use the old place. `camoflow up` restarts them here.")


def show_checks(checks: Mapping[str, "Check"]) -> None:
    rows = [(name, "ok" if c.ok else "FAILED" if c.essential else "missing", c.detail) for name, c in checks.items()]
    say(grid(["check", "result", ""], rows))


def show_plan(plan: "Collected") -> None:
    sizes = f"{plan.files} stored files ({_megabytes(plan.store_bytes)}) and {_megabytes(plan.cache_bytes)} of caches"
    say("These can go:", *(f"  {version}" for version in plan.versions), f"  {sizes}")
    _show_kept(plan.kept)
    if plan.unreadable:
        say(
            f"All stored photos stay, because {', '.join(plan.unreadable)} cannot be read and may need any of them. "
            "`camoflow check` says what to do."
        )


def show_removal(plan: "Removed") -> None:
    if plan.versions:
        files = "with their training runs and weights" if plan.kind == "model" else _megabytes(plan.store_bytes)
        say(f"These versions of the {plan.kind} would go ({files}):", *(f"  {version}" for version in plan.versions))
    _show_kept(plan.kept)


def show_removed(removed: "Removed") -> None:
    if removed.deleted:
        say("Deleted.")
    else:
        say("Nothing was deleted; --yes does it." if removed.versions else "Nothing can be deleted.")


def show_checked(checked: "Checked") -> None:
    for heading, damages in (("Repaired:", checked.repaired), ("Lost:", checked.lost)):
        if damages:
            say(heading, *(f"  {damage.item}: {damage.problem} {damage.remedy}" for damage in damages))
    outcome = f"{len(checked.lost)} damaged" if checked.lost else "all are whole"
    say(f"Checked {checked.datasets} dataset versions and {checked.models} model versions: {outcome}.")


def _show_kept(kept: Mapping[str, str]) -> None:
    if kept:
        say("These stay:", *(f"  {version}: {reason}" for version, reason in kept.items()))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
