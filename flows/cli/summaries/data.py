"""Summaries of datasets."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from camoflow.flows.cli.output import grid, say, show_findings

if TYPE_CHECKING:
    from camoflow.flows.inputs.publishing import Published
    from camoflow.flows.steps.export import Exported
    from camoflow.infra.store.datasets import DatasetVersion


_KINDS = {"images": "without labels", "masks": "with masks", "boxes": "with boxes"}


def show_published(published: "Published") -> None:
    show_findings(published.findings)
    accepted = published.counts.get("accepted_candidates", 0)
    rejected = published.counts.get("rejected_candidates", 0)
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


def show_exported(exported: "Exported") -> None:
    show_findings(exported.findings)
    say(f"Wrote {exported.samples} samples to {exported.out}.")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
