"""`browse`."""

import logging
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.judging.scores import score_dataset, truth_for
from camoflow.infra.services.lifecycle import running
from camoflow.infra.viewer.connection import app_service, connected
from camoflow.infra.viewer.samples import Shown, Verdict
from camoflow.infra.viewer.tags import keep_all_tags
from camoflow.infra.viewer.views import Row, build_view
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Browsed:
    dataset: str  # its name in FiftyOne
    samples: int


def browse(
    workspace: Workspace,
    data: Source,
    models: Sequence[str] = (),
    label: str | None = None,
    serve: bool = True,
    device: str = "auto",
) -> Browsed:
    """Load a dataset, with any models' predictions, into FiftyOne. With `serve`, run the App until Ctrl-C."""
    opened = open_data(workspace, data)
    workspace.store.blobs.prefetch(opened.dataset.samples)
    predictors = _by_field([open_model(workspace, model, device) for model in models])
    key = digest(
        code_fingerprint(build_view),
        opened.entry.version,
        {field: predictor.key for field, predictor in predictors.items()},
        label,
    )
    with connected(workspace) as database_uri:
        name = build_view(
            workspace, opened.entry.name, key, lambda: _rows(workspace, opened.dataset, predictors, label)
        )
        if serve:
            with suppress(KeyboardInterrupt), running(workspace, app_service(database_uri)) as address:
                log.info("FiftyOne is at %s/datasets/%s (Ctrl-C stops it).", address, quote(name))
                threading.Event().wait()
            keep_all_tags(workspace.store)
    return Browsed(name, opened.entry.samples)


def _by_field(predictors: Sequence[Predictor]) -> dict[str, Predictor]:
    """Each model under the name of its FiftyOne field. The prefix keeps one called "mask" from taking over that."""
    fields: dict[str, Predictor] = {}
    for predictor in {predictor.reference: predictor for predictor in predictors}.values():
        field = "by_" + re.sub(r"\W", "_", predictor.reference)
        if field in fields:  # as for site-a beside site_a
            field += f"_{digest(predictor.reference)[:4]}"
        fields[field] = predictor
    return fields


@uses_store
def _rows(workspace: Workspace, dataset: Dataset, predictors: Mapping[str, Predictor], label: str | None) -> list[Row]:
    by_name = {sample.name: sample for sample in dataset.samples}

    def original_of(sample: Sample) -> Sample:
        if sample.edits:
            return replace(sample, name=str(sample.original), original=None, edits=(), note=None)
        # The authors' Diff-COD images are whole files, whose originals lie beside them.
        return replace(by_name.get(sample.original or "", sample), note=None)

    pairs = [(original_of(sample), sample) for sample in (*dataset.samples, *dataset.rejected)]
    # An original and its first variant share a name, so models' verdicts go by identity.
    judged = {s.identity: replace(s, name=s.identity) for s in (*(original for original, _ in pairs), *dataset.samples)}
    verdicts = {field: _verdicts(workspace, p, dataset.only(judged.values()), label) for field, p in predictors.items()}

    def shown(sample: Sample) -> Shown:
        return Shown(sample, {field: found[sample.identity] for field, found in verdicts.items()})

    candidates = [*map(shown, dataset.samples), *(Shown(sample, {}, rejected=True) for sample in dataset.rejected)]
    if all(original.identity == sample.identity for original, sample in pairs):
        return [{"": candidate} for candidate in candidates]
    return [{"original": shown(o), "generated": candidate} for (o, _), candidate in zip(pairs, candidates, strict=True)]


def _verdicts(workspace: Workspace, predictor: Predictor, dataset: Dataset, label: str | None) -> dict[str, Verdict]:
    labelled = dataset.kind == predictor.task
    if labelled:
        dataset = truth_for(predictor, dataset, label)
    scores = score_dataset(workspace, predictor, dataset).per_image if labelled else {}
    leaks = predictor.leaks_in(dataset.samples).found
    with_boxes = labelled and dataset.kind == "boxes"
    return {
        s.name: Verdict(prediction, scores.get(s.name, {}), leaks.get(s.name), s.boxes if with_boxes else None)
        for s, prediction in zip(dataset.samples, predictor.on_samples(dataset.samples), strict=True)
    }
