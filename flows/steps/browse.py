"""`browse`."""

import logging
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Sample
from camoflow.flows.steps.ingest import Data, Source, open_data
from camoflow.infra.services import running
from camoflow.infra.viewer import Shown, Verdict, app_service, build_view, connected
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Browsed:
    dataset: str  # its name in FiftyOne
    samples: int


def browse(data: Source, models: Sequence[str] = (), serve: bool = True, device: str = "auto") -> Browsed:
    """Load a dataset, with any models' predictions, into FiftyOne. With `serve`, run the App until Ctrl-C."""
    workspace = Workspace.current()
    opened = open_data(data)
    name, dataset = opened.entry.name, opened.dataset
    with connected(workspace) as database_uri:
        originals = {sample.name: _original_of(sample, opened) for sample in (*dataset.samples, *dataset.rejected)}
        generated = any(originals[sample.name] != replace(sample, note=None) for sample in dataset.samples)
        judged = {sample.identity: sample for sample in (*originals.values(), *dataset.samples)}
        verdicts = {_field_name(model): _verdicts(model, opened, list(judged.values()), device) for model in models}

        def shown(sample: Sample, rejected: bool = False) -> Shown:
            return Shown(
                sample, {} if rejected else {m: found[sample.identity] for m, found in verdicts.items()}, rejected
            )

        candidates = [*map(shown, dataset.samples), *(shown(sample, True) for sample in dataset.rejected)]
        rows = [
            {"original": shown(originals[candidate.sample.name]), "generated": candidate}
            if generated
            else {"": candidate}
            for candidate in candidates
        ]
        build_view(workspace, name, rows, next((f"{model}_s_measure" for model in verdicts), None))
        if serve:
            with suppress(KeyboardInterrupt), running(workspace, app_service(database_uri)) as address:
                log.info("FiftyOne is at %s/datasets/%s (Ctrl-C stops it).", address, quote(name))
                threading.Event().wait()
    return Browsed(name, len(dataset.samples))


def _original_of(sample: Sample, opened: Data) -> Sample:
    if sample.edits:
        return replace(sample, name=str(sample.original), original=None, edits=(), note=None)
    # The authors' Diff-COD images are whole files, whose originals lie beside them.
    beside = (
        (other for other in opened.dataset.samples if other.name == sample.original) if sample.original else iter(())
    )
    return replace(next(beside, sample), note=None)


def _verdicts(model: str, opened: Data, samples: Sequence[Sample], device: str) -> dict[str, Verdict]:
    from camoflow.flows.steps.evaluate import score_dataset
    from camoflow.flows.steps.models import Predictor

    predictor = Predictor(model, device)
    # An original and its first variant share a name, so here they go by identity.
    renamed = [replace(sample, name=sample.identity) for sample in samples]
    labelled = opened.dataset.kind == predictor.registered.task
    scores = (
        score_dataset(predictor, replace(opened, dataset=opened.dataset.only(renamed))).per_image if labelled else {}
    )
    leaks = find_leaks(renamed, predictor.seen, predictor.workspace.store.blobs)
    return {
        sample.name: Verdict(prediction, scores.get(sample.name, {}), leaks.get(sample.name))
        for sample, prediction in zip(renamed, predictor.on_samples(samples), strict=True)
    }


def _field_name(model: str) -> str:
    # The prefix keeps a model called "mask" or "tags" from taking over that field.
    return "by_" + re.sub(r"\W", "_", model)
