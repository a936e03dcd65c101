"""A study's report: built once for a set of results, and kept as an MLflow artifact and in the workspace."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pydantic_core import to_json

from camoflow.components.datasets.blobs import load_mask
from camoflow.components.imaging.images import Pixels, decode_image
from camoflow.components.reports import camdiff_tables
from camoflow.components.reports.camdiff_tables import Traits
from camoflow.components.reports.rendering import render_report
from camoflow.components.reports.results import SALIENT, Cell, by_row, generated, headline_table
from camoflow.components.reports.shortcut import shortcut_table, verdicts
from camoflow.components.reports.tables import Table
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import open_data
from camoflow.flows.judging.evaluation_log import worst_cases_file
from camoflow.flows.study.outside_scores import InceptionScore
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace


def keep_report(
    workspace: Workspace, name: str, task: str, contents: object, render: Callable[[], dict[str, bytes]]
) -> Path:
    """The report's folder. `contents` stands for all that `render` shows."""
    tracker = Tracker(workspace)
    key = digest(
        "report", code_fingerprint(render_report, shortcut_table, Traits), name, content_hash(to_json(contents))
    )
    run = tracker.finished(task, key, is_sound=lambda run: run.has(key[:8]))
    if run is None:
        with tracker.run(task, "report", name, key, {"recipe": name}) as run:
            for path, data in render().items():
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

    def render() -> dict[str, bytes]:
        labels = list(tests)
        tables = [
            headline_table(cells, labels),
            shortcut_table(cells, labels),
            *camdiff_tables.paper_tables(cells, labels),
            camdiff_tables.inception_table(inception),
            camdiff_tables.differences_table(cells, labels),
            camdiff_tables.slices_table(cells, {label: _traits(workspace, data) for label, data in tests.items()}),
            camdiff_tables.published_table(labels, SALIENT in cells[0].datasets),
        ]
        pictures = worst_case_pictures(workspace, cells, (labels[0], generated(labels[0]), SALIENT))
        return render_report(f"{name}: does generated data help?", verdicts(cells, labels), tables, pictures)

    return keep_report(workspace, name, "masks", (cells, tests, inception), render)


def discovery_report(
    workspace: Workspace,
    name: str,
    comparisons: Mapping[str, Sequence[Cell]],
    tables: list[Table],
    tests: Sequence[str],
) -> Path:
    """`comparisons` holds each table's cells by its title, and `tests` the test sets' labels."""

    def render() -> dict[str, bytes]:
        first_comparison = next(iter(comparisons.values()))
        pictures = worst_case_pictures(workspace, first_comparison, tests)
        return render_report(f"{name}: what was found?", [], tables, pictures)

    return keep_report(workspace, name, "boxes", comparisons, render)


def worst_case_pictures(workspace: Workspace, cells: Sequence[Cell], datasets: Sequence[str]) -> dict[str, Pixels]:
    """The picture that each row's first seed logged for each of these datasets, by its caption."""
    client = Tracker(workspace).client
    pictures = {}
    for row, (first_seed, *_) in by_row(cells).items():
        for label in datasets:
            if first_seed.run_id and label in first_seed.datasets:
                file = Run(client, first_seed.run_id).read_file(worst_cases_file(label))
                pictures[f"{', '.join(filter(None, row))}: {label}"] = decode_image(file)
    return pictures


def _traits(workspace: Workspace, data: str) -> dict[str, Traits]:
    blobs = workspace.store.blobs
    samples = open_data(workspace, data).dataset.for_testing().samples
    return {sample.name: Traits(float(load_mask(sample, blobs).mean()), sample.category) for sample in samples}
