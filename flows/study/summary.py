"""The page that a flow leaves in Prefect. It opens with the verdict."""

from collections.abc import Mapping, Sequence

from prefect.artifacts import create_markdown_artifact

from camoflow.components.reports.metric_names import heading, headline_keys
from camoflow.components.reports.tables import Table, as_markdown, markdown_text
from camoflow.components.reports.wording import count_of
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.steps.evaluate import Evaluation


def leave_summary(
    *,
    name: str,
    verdicts: Sequence[str],
    tables: Sequence[Table],
    links: Mapping[str, str],
    datasets: Sequence[Published],
) -> None:
    """`links` holds the address of each MLflow run, by its title."""
    parts = [f"**{markdown_text(verdict)}**" for verdict in verdicts[:1]]
    parts += [markdown_text(verdict) for verdict in verdicts[1:]]
    parts += [as_markdown(table) for table in tables]
    if datasets:
        # A dataset that breaks its contract ends the flow, so it never gets here.
        checks = sum(len(dataset.contract) for dataset in datasets)
        parts.append(f"All contracts passed: {count_of(checks, 'check')} on {count_of(len(datasets), 'dataset')}.")
    if links:
        parts += ["### In MLflow", "\n".join(f"- [{markdown_text(title)}]({link})" for title, link in links.items())]
    if datasets:
        parts.append(as_markdown(_datasets_table(datasets)))
    create_markdown_artifact("\n\n".join(parts), description=f"Summary of {name}")


def against_champion(new: Evaluation, champion: Evaluation | None = None) -> Table:
    """A night's test scores, beside those of the champion that it met."""
    models = [new, champion] if champion else [new]
    rows = []
    for label, scores in new.datasets.items():
        for key in headline_keys(scores.metrics):
            values = [model.datasets[label].metrics.get(key) for model in models]
            rows.append([label, heading(key), *("–" if value is None else f"{value:.3f}" for value in values)])
    columns = ["test set", "metric", f"new: {new.model}", *([f"champion: {champion.model}"] if champion else [])]
    return Table("Test scores", columns, rows, "The decision is made on validation photos, never on these.")


def _datasets_table(datasets: Sequence[Published]) -> Table:
    rows = [
        [dataset.name, str(dataset.samples), str(dataset.samples - dataset.reused), str(len(dataset.findings))]
        for dataset in datasets
    ]
    note = "The command 'camoflow datasets NAME' lists a dataset's findings and its contract."
    return Table("Data", ["dataset", "samples", "new", "findings"], rows, note)
