"""A study's report: built once for a set of results, and kept as an MLflow artifact and in the workspace."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from camoflow.components.datasets.blobs import load_mask
from camoflow.components.reports import camdiff_tables
from camoflow.components.reports.camdiff_tables import Traits
from camoflow.components.reports.rendering import render_report
from camoflow.components.reports.report import Gallery, Report
from camoflow.components.reports.results import SALIENT, Cell, by_row, generated, headline_table
from camoflow.components.reports.shortcut import shortcut_table, verdicts
from camoflow.components.reports.study_answers import camdiff_answer
from camoflow.components.reports.tables import Table
from camoflow.components.reports.worst_cases import gallery_of
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import open_data
from camoflow.flows.judging.evaluation_log import worst_case_picture
from camoflow.flows.study.outside_scores import InceptionScore
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace


def keep_report(workspace: Workspace, name: str, task: str, contents: object, build: Callable[[], Report]) -> Path:
    """The report's folder. `contents` stands for all that `build` puts in it."""
    tracker = Tracker(workspace)
    code = code_fingerprint(render_report, camdiff_answer, shortcut_table, gallery_of, Traits)
    key = digest("report", code, name, content_hash(to_json(contents)))
    run = tracker.finished(task, key, is_sound=lambda run: run.has(key[:8]))
    if run is None:
        with tracker.run(task, "report", name, key, {"recipe": name}) as run:
            for path, data in render_report(build()).items():
                run.log_file(f"{key[:8]}/{path}", data)
    return run.download(key[:8], workspace.folder("reports", name))


def camdiff_report(
    workspace: Workspace,
    name: str,
    cells: Sequence[Cell],
    tests: Mapping[str, str],
    inception: Mapping[str, InceptionScore],
) -> Path:
    """`tests` maps each clean test set's label to its dataset."""

    def build() -> Report:
        labels = list(tests)
        traits = {label: _traits(workspace, data) for label, data in tests.items()}
        return Report(
            title=f"{name}: does generated data help?",
            answer=camdiff_answer(cells, labels),
            verdicts=verdicts(cells, labels),
            tables=[headline_table(cells, labels), shortcut_table(cells, labels)],
            appendix=[
                *camdiff_tables.paper_tables(cells, labels),
                camdiff_tables.inception_table(inception),
                camdiff_tables.differences_table(cells, labels),
                camdiff_tables.slices_table(cells, traits),
                camdiff_tables.published_table(labels, SALIENT in cells[0].datasets),
            ],
            galleries=_galleries(workspace, cells, (labels[0], generated(labels[0]), SALIENT)),
        )

    return keep_report(workspace, name, "masks", (cells, tests, inception), build)


def discovery_report(
    workspace: Workspace,
    name: str,
    comparisons: Mapping[str, Sequence[Cell]],
    tables: list[Table],
    answer: Sequence[str],
) -> Path:
    """`comparisons` holds each table's cells by its title. Worst cases are shown for the first."""

    def build() -> Report:
        cells = next(iter(comparisons.values()))
        galleries = _galleries(workspace, cells, list(cells[0].datasets))
        return Report(title=f"{name}: what was found?", answer=answer, tables=tables, galleries=galleries)

    return keep_report(workspace, name, "boxes", (comparisons, answer), build)


def _galleries(workspace: Workspace, cells: Sequence[Cell], datasets: Sequence[str]) -> list[Gallery]:
    """The worst cases that each row's first seed logged on each of these datasets."""
    client = Tracker(workspace).client
    galleries = []
    for row, (first_seed, *_) in by_row(cells).items():
        model = f"{row.method}, trained on {row.training_set}" if row.training_set else row.method
        for label in datasets:
            if first_seed.run_id and label in first_seed.datasets:
                read_picture = partial(worst_case_picture, Run(client, first_seed.run_id), label)
                galleries.append(gallery_of(f"{model}: {label}", first_seed.datasets[label], read_picture))
    return galleries


def _traits(workspace: Workspace, data: str) -> dict[str, Traits]:
    blobs = workspace.store.blobs
    samples = open_data(workspace, data).dataset.for_testing().samples
    return {sample.name: Traits(float(load_mask(sample, blobs).mean()), sample.category) for sample in samples}
