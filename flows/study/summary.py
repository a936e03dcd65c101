"""The page that a flow leaves in Prefect."""

from collections.abc import Mapping, Sequence

from prefect.artifacts import create_markdown_artifact

from camoflow.components.reports.tables import Table, as_markdown, markdown_text
from camoflow.flows.inputs.publishing import Published


def leave_summary(name: str, lines: Sequence[str], links: Mapping[str, str], datasets: Sequence[Published]) -> None:
    """`links` holds the address of each MLflow run, by its title."""
    rows = [
        [data.reference, str(data.samples), str(data.reused), str(len(data.findings)), "; ".join(data.contract)]
        for data in datasets
    ]
    contracts = Table("Data contracts", ["dataset", "samples", "reused", "findings", "expectations met"], rows)
    parts = [
        *map(markdown_text, lines),
        "### MLflow runs",
        "\n".join(f"- [{markdown_text(title)}]({address})" for title, address in links.items()),
        as_markdown(contracts),
    ]
    create_markdown_artifact("\n\n".join(parts), description=f"Summary of {name}")
