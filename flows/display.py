"""Results for people, or with `--json` for programs."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table as RichTable

from camoflow.components.datasets.sample import Finding

if TYPE_CHECKING:
    from camoflow.components.detections import Predicted
    from camoflow.components.scoring import Scored
    from camoflow.components.study.tables import Table
    from camoflow.flows.camdiff import StudyResult
    from camoflow.flows.steps.evaluate import Evaluation
    from camoflow.flows.steps.models import Catalogue
    from camoflow.flows.steps.publishing import Published
    from camoflow.flows.steps.train import Trained
    from camoflow.infra.store import DatasetVersion

_FINDINGS_SHOWN = 12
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
        console.print(thing, soft_wrap=isinstance(thing, str))


def grid(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> RichTable:
    table = RichTable(box=None, header_style="bold", pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(
            *(f"{cell:.4f}" if isinstance(cell, float) else "–" if cell is None else str(cell) for cell in row)
        )
    return table


def show_table(table: "Table") -> None:
    say("", table.title, grid(table.columns, table.rows), table.note)


def show_findings(findings: Sequence[Finding], limit: int | None = _FINDINGS_SHOWN) -> None:
    for finding in findings[:limit]:
        say(f"  {finding.kind.replace('_', ' ')}: {finding.file}: {finding.detail}")
    if limit is not None and len(findings) > limit:
        rest = Counter(finding.fault for finding in findings[limit:])
        say(f"  … and {', '.join(f'{count} {fault}' for fault, count in rest.items())}; --json lists them all")


def show_published(published: "Published") -> None:
    show_findings(published.findings)
    say(
        f"Stored {published.reference}: {published.samples} samples "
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
        (name, a["task"], a["parameters"] and f"{a['parameters']:,}") for name, a in catalogue.architectures.items()
    ]
    say(grid(["architecture", "task", "parameters"], rows), "")
    registered = [(m.name, m.version, m.architecture, ", ".join(m.aliases)) for m in catalogue.registered]
    say(grid(["model", "version", "architecture", "aliases"], registered) if registered else "No trained models yet.")


def show_metrics(columns: Mapping[str, Mapping[str, float]]) -> None:
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics)
    say(grid(["", *columns], [[name, *(metrics.get(name) for metrics in columns.values())] for name in names]))


def show_evaluation(evaluation: "Evaluation") -> None:
    columns = {}
    for label, scores in evaluation.datasets.items():
        columns[label] = {"images": scores.images, **scores.metrics}
        if scores.leaked:
            columns[f"{label} with leaks"] = {"images": scores.all_images.images, **scores.all_images.metrics}
    show_metrics(columns)
    say(f"Scores for each image of {evaluation.model}, and its worst cases, are in MLflow run {evaluation.run_id}.")


def show_trained(trained: "Trained") -> None:
    show_metrics({trained.reference: trained.metrics})
    work = "An earlier run had done this already" if trained.reused else "Trained"
    say(f"{work}: the model is registered as {trained.reference}, and its curves are in MLflow run {trained.run_id}.")


def show_predicted(predicted: "Predicted") -> None:
    show_findings(predicted.findings)
    say(f"Found {predicted.objects} objects in {predicted.images} images. The results are in {predicted.out}.")


def show_scored(scored: "Scored") -> None:
    show_findings(scored.findings)
    show_metrics({"score": {"images": scored.images, **scored.metrics}})


def show_study(result: "StudyResult") -> None:
    say(
        "",
        grid(
            ["dataset", "samples", "reused", "findings"],
            [(d.reference, d.samples, d.reused, len(d.findings)) for d in result.datasets],
        ),
    )
    show_table(result.table)
    say("", f"Look at the samples:  {result.browse_command}", "Compare the runs:     camoflow up")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
