"""What the two jobs' flows do alike: take in their data, and hand over their results."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from prefect.artifacts import create_markdown_artifact

from camoflow.components.reports.results import Cell
from camoflow.components.reports.tables import Table, as_markdown, markdown_text
from camoflow.flows.execution.prefect_flows import step
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.recipe import Recipe
from camoflow.flows.steps.browse import browse
from camoflow.flows.steps.evaluate import Evaluation
from camoflow.flows.steps.ingest import ingest
from camoflow.flows.steps.train import Trained
from camoflow.infra.services.mongodb import NoDatabase
from camoflow.infra.store.locations import is_remote
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

_MODELS_BROWSED = 4


@dataclass(frozen=True)
class StudyResult:
    tables: list[Table]
    verdicts: list[str]
    datasets: list[Published] = field(repr=False)
    models: list[str]
    report: Path
    browse_command: str


@dataclass(frozen=True)
class Candidate:
    """What a night has made, before anything is decided about it."""

    model: str
    evaluation: Evaluation | None
    shown: str  # the data to browse
    fixed_variants: Sequence[str] = ()  # generated validation data, the same every night


@dataclass
class Study:
    workspace: Workspace
    recipe: Recipe
    datasets: list[Published] = field(default_factory=list)

    @classmethod
    def begin(cls, workspace: Workspace, recipe: Recipe) -> Self:
        Tracker(workspace).close_abandoned()
        step("collect reviews", collect_reviews, workspace)
        return cls(workspace, recipe)

    def ingest(self, label: str, source: str, format: str = "auto", every: float | None = None) -> str:
        """A reference that stays the same for the whole run. A recipe's folders are absolute; the rest are names."""
        if not (Path(source).is_absolute() or is_remote(source)):
            return self.workspace.store.find(source).reference
        return self.keep(
            step(f"ingest {label}", ingest, self.workspace, source, f"{self.recipe.name}-{label}", format, every=every)
        )

    def keep(self, published: Published) -> str:
        self.datasets.append(published)
        return published.reference

    def keep_model(self, trained: Trained) -> str:
        if trained.comparison:
            log.info("%s", trained.comparison.in_words)
        return trained.reference

    def summarise(self, models: Sequence[str], lines: Sequence[str], evaluations: Sequence[tuple[str, str]]) -> None:
        """Leave a summary in Prefect's UI. `evaluations` holds each model's name and MLflow run."""
        tracker = Tracker(self.workspace)
        runs = [(f"train {model}", Registry(tracker).find(model).run_id) for model in models]
        runs += [(f"evaluate {model}", run_id) for model, run_id in evaluations]
        links = [f"- [{markdown_text(title)}]({tracker.link(run_id)})" for title, run_id in dict.fromkeys(runs)]
        rows = [
            [d.reference, str(d.samples), str(d.reused), str(len(d.findings)), "; ".join(d.contract)]
            for d in self.datasets
        ]
        contracts = Table("Data contracts", ["dataset", "samples", "reused", "findings", "expectations met"], rows)
        text = "\n".join([*map(markdown_text, lines), "", "### MLflow runs", "", *links, "", as_markdown(contracts)])
        create_markdown_artifact(text, description=f"Summary of {self.recipe.name}")

    def show(self, data: str, models: Sequence[str], label: str | None = None) -> str:
        """Load `data` into FiftyOne, and give the command that opens it."""
        compared = models[:_MODELS_BROWSED]
        if self.recipe.browse:
            step("load into FiftyOne", _load_for_browsing, self.workspace, data, compared, label, self.recipe.device)
        options = [*(["--model", *compared] if compared else []), *(["--label", label] if label else [])]
        return shlex.join(["camoflow", "browse", data.partition("@")[0], *options])

    def finish(
        self,
        tables: list[Table],
        verdicts: list[str],
        cells: Sequence[Cell],
        report: Path,
        shown: str,
        label: str | None = None,
    ) -> StudyResult:
        models = list(dict.fromkeys(cell.model for cell in cells if cell.model))
        create_markdown_artifact((report / "report.md").read_text("utf-8"), description=f"Report of {self.recipe.name}")
        self.summarise(models, verdicts, [(cell.model or cell.method, cell.run_id) for cell in cells if cell.run_id])
        return StudyResult(
            tables, verdicts, self.datasets, models, report / "report.html", self.show(shown, models, label)
        )


def _load_for_browsing(workspace: Workspace, data: str, models: Sequence[str], label: str | None, device: str) -> None:
    try:
        browse(workspace, data, models, label, serve=False, device=device)
    except NoDatabase as error:
        log.warning("Skipped: %s", error)
