"""What the two jobs' flows do alike: take in their data, and hand over their results."""

import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from prefect.artifacts import create_markdown_artifact

from camoflow.components.datasets.label_names import Labels
from camoflow.components.errors import CamoflowError, require
from camoflow.components.reports.answers import dataset_answer
from camoflow.components.reports.results import ITS_OWN_DATA, Cell
from camoflow.components.reports.tables import Table
from camoflow.components.support.progress import detail_log
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.recipe import Recipe
from camoflow.flows.steps.browse import browse
from camoflow.flows.steps.evaluate import Evaluation, evaluate
from camoflow.flows.steps.ingest import ingest
from camoflow.flows.study.summary import leave_summary
from camoflow.flows.study.surveying import Surveyed
from camoflow.flows.training.registration import Trained
from camoflow.infra.services.mongodb import NoDatabase
from camoflow.infra.store.locations import is_remote
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

_MODELS_BROWSED = 4


@dataclass(frozen=True)
class StudyResult:
    answer: list[str]  # paragraphs, with which the report opens too
    tables: list[Table]
    verdicts: list[str]
    datasets: list[Published] = field(repr=False)
    models: list[str]
    report: Path
    browse_command: str
    small_model: str | None = None  # if the recipe distils one
    survey: Surveyed | None = None  # if it counts


@dataclass(kw_only=True)
class Ending:
    """What a recipe has done with its finished detector."""

    small_model: str | None = None
    survey: Surveyed | None = None
    verdicts: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """What a night has made, before anything is decided about it."""

    model: str
    evaluate: Callable[[str], Evaluation] | None  # scores any model on the recipe's test sets, if it has some
    data_to_browse: str
    label: str | None = None  # of a detector's boxes
    fixed_variants: Sequence[str] = ()  # generated validation data, the same every night
    put_to_work: Callable[[], Ending] = Ending  # called once the night has decided


@dataclass
class Study:
    """One run of a recipe, and the datasets that it has made so far."""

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
        name = f"{self.recipe.name}-{label}"
        return self.keep(step(f"ingest {label}", ingest, self.workspace, source, name, format=format, every=every))

    def keep(self, published: Published) -> str:
        """Note a dataset for the summary, and give its reference."""
        if published.reference not in (data.reference for data in self.datasets):
            self.datasets.append(published)
            counts = f"{published.samples} samples, {published.reused} reused, {len(published.findings)} findings"
            detail_log.info("%s passed its contract: %s.", published.reference, counts)
        return published.reference

    def keep_model(self, trained: Trained) -> str:
        detail_log.info("%s %s.", "Reused" if trained.reused else "Trained", trained.reference)
        if trained.comparison:
            log.info("%s", trained.comparison.in_words)
        return trained.reference

    def evaluate(self, model: str, /, tests: Mapping[str, str], label: Labels = None, **options: Any) -> Evaluation:
        """Score `model` on `tests`, which are by their label. `options` are the other arguments of `evaluate`."""
        options |= {"label": label, "device": self.recipe.device}
        evaluation = step(f"evaluate {model}", evaluate, self.workspace, model, tests, **options)
        for test, scores in evaluation.datasets.items():
            detail_log.info("%s on %s: %s", evaluation.model, test, dataset_answer(scores, evaluation.label))
        return evaluation

    def score_registered(self, tests: Mapping[str, str], training_set: str = "", **options: Any) -> list[Cell]:
        """A cell for each of the finished models that the recipe names. `options` go to `evaluate`."""
        registry = Registry(Tracker(self.workspace))
        seed = self.recipe.seeds[0]
        cells = []
        for name in self.recipe.registered:
            evaluation = self.evaluate(registry.find(name).reference, tests, **options)
            cells.append(Cell(name, training_set, seed, evaluation.datasets, evaluation.model, evaluation.run_id))
        return cells

    def summarise(
        self, verdicts: Sequence[str], tables: Sequence[Table], models: Sequence[str], evaluations: Mapping[str, str]
    ) -> None:
        """Leave a summary in Prefect's UI. `evaluations` holds the MLflow run that scored each model."""
        registry = Registry(Tracker(self.workspace))
        runs = {f"train {model}": registry.find(model).run_id for model in models}
        runs |= {f"evaluate {model}": run_id for model, run_id in evaluations.items()}
        links = {title: registry.tracker.link(run_id) for title, run_id in runs.items()}
        leave_summary(name=self.recipe.name, verdicts=verdicts, tables=tables, links=links, datasets=self.datasets)

    def load_for_browsing(self, data: str, models: Sequence[str], label: str | None = None) -> str:
        """Load `data` into FiftyOne if the recipe says so, and give the command that opens it."""
        compared = models[:_MODELS_BROWSED]
        if self.recipe.browse:
            step("load into FiftyOne", _load_into_fiftyone, self.workspace, data, compared, label, self.recipe.device)
        command = ["camoflow", "browse", data.partition("@")[0]]
        if compared:
            command += ["--model", *compared]
        if label:
            command += ["--label", label]
        return shlex.join(command)

    def finish(
        self,
        *,
        answer: list[str],
        tables: list[Table],
        verdicts: list[str],
        cells: Sequence[Cell],
        report: Path,
        data_to_browse: str,
        label: str | None = None,
    ) -> StudyResult:
        """Hand the results to Prefect and FiftyOne. `report` is the report's folder."""
        models = list(dict.fromkeys(cell.model for cell in cells if cell.model))
        create_markdown_artifact((report / "report.md").read_text("utf-8"), description=f"Report of {self.recipe.name}")
        self._name_runs_by_row(cells)
        conclusions = [*answer, *verdicts]
        for conclusion in conclusions:
            detail_log.info("%s", conclusion)
        self.summarise(
            conclusions, tables, models, {cell.model or cell.method: cell.run_id for cell in cells if cell.run_id}
        )
        return StudyResult(
            answer=answer,
            tables=tables,
            verdicts=verdicts,
            datasets=self.datasets,
            models=models,
            report=report / "report.html",
            browse_command=self.load_for_browsing(data_to_browse, models, label),
        )

    def _name_runs_by_row(self, cells: Sequence[Cell]) -> None:
        """A study's models have long names that differ only at the end."""
        registry = Registry(Tracker(self.workspace))
        for cell in cells:
            if cell.training_set in ("", ITS_OWN_DATA) and cell.method in self.recipe.registered:
                continue  # its runs are not this study's
            model = registry.find(cell.model) if cell.model else None
            title = cell.training_set or cell.method
            if len(self.recipe.seeds) > 1:
                title += f" seed {cell.seed}"
            details = [cell.method] if cell.training_set else []
            if model:
                registry.run_of(model).rename(title, *details, model.reference)
            if cell.run_id:
                Run(registry.client, cell.run_id).rename(title, *details, cell.model or self.recipe.name)


def check_registered(workspace: Workspace, recipe: Recipe, *, task: str) -> None:
    """The finished models that the recipe names must exist, and do the job's `task`."""
    require(bool(recipe.test) or not recipe.registered, "test", None, "data to score the registered models on")
    for name in recipe.registered:
        model = Registry(Tracker(workspace)).find(name)
        if model.task != task:
            raise CamoflowError(f"{name} predicts {model.task}, and this job needs a model that predicts {task}.")


def _load_into_fiftyone(workspace: Workspace, data: str, models: Sequence[str], label: str | None, device: str) -> None:
    try:
        browse(workspace, data, models, label, serve=False, device=device)
    except NoDatabase as error:
        log.warning("Skipped: %s", error)
