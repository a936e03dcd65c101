"""One request with one draw of its examples: discover, score, answer, refit, and score again; or distil and score."""

import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import camoflow
from benchmarks.discovery.requests import Request
from camoflow.components.datasets.built import Built
from camoflow.components.datasets.reviews import RIGHT, WRONG, ReviewChange, TaggedBox
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import of_kind, score_boxes, summarise_boxes, summarise_kinds
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.inputs.publishing import publish
from camoflow.flows.steps.browse import without_faint_boxes
from camoflow.infra.store import reviews
from camoflow.infra.workspace import Workspace

ANSWERS = 100
_RIGHT_IOU = 0.5


def run_trial(request: Request, draw: int, *, data: Path, split: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Run in the current workspace, whose reviews it deletes. Returns the scores and the CPU seconds.

    Args:
        request: What to find. Its examples, scenes and answers all come from `valid`.
        draw: Seeds the choice of examples, and all else.
        data: The folder that holds the sites.
        split: "test"; or "valid", to learn from half of that and score the other half.
        settings: For `discover`.
    """
    workspace = _workspace_without_answers()
    valid, scored = _sides(workspace, data / request.site, split)
    name = f"{request.name}-{draw}"

    start = _cpu_seconds()
    with tempfile.TemporaryDirectory() as out:
        found = camoflow.discover(valid, valid, name, out, label=request.labels, seed=draw, **settings)
    result: dict[str, Any] = {"model": found.model, "seconds": _cpu_seconds() - start}

    model = open_model(workspace, found.model)
    asked = open_data(workspace, valid).dataset.samples
    result["scores"] = _scores(model, scored)

    reviews.record_changes(workspace.store, name, _simulated_answers(model, asked, found.threshold))
    start = _cpu_seconds()
    refitted = camoflow.refit(found.model)
    result["refit_seconds"] = _cpu_seconds() - start
    result["after_answers"] = _scores(open_model(workspace, refitted.reference), scored)
    return result


def run_distilling(
    request: Request, draw: int, *, teacher: str, data: Path, split: str, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Distil the `teacher` that `run_trial` discovered, without its answers. Returns the scores and the seconds."""
    workspace = _workspace_without_answers()
    valid, scored = _sides(workspace, data / request.site, split)
    start = time.perf_counter()
    distilled = camoflow.distil(teacher, valid, f"{request.name}-{draw}-small", seed=draw, **settings)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "scores": _scores(open_model(workspace, distilled.reference), scored)}


def _workspace_without_answers() -> Workspace:
    workspace = Workspace.current()
    shutil.rmtree(workspace.root / "store" / reviews.FOLDER, ignore_errors=True)
    return workspace


def _sides(workspace: Workspace, site: Path, split: str) -> tuple[str, Sequence[Sample]]:
    """A stored dataset to learn from, and the photos to score. The scenes themselves would score too well."""
    valid = open_data(workspace, site / "valid")
    if split == "test":
        return valid.entry.reference, open_data(workspace, site / "test").dataset.samples
    photos = sorted(valid.dataset.samples, key=lambda photo: photo.image)
    middle = len(photos) // 2
    half = Built(dataset=valid.dataset.only(photos[:middle]), findings=(), reused=middle, counts={})
    stored = publish(workspace.store, "half-of-valid", half, {"step": "benchmark"}, lambda _: valid.entry.contract)
    return stored.reference, photos[middle:]


def _simulated_answers(model: Predictor, photos: Sequence[Sample], threshold: float) -> list[ReviewChange]:
    """Verdicts on the boxes nearest the threshold, which the view `check` shows first. Nothing is drawn."""
    shown = without_faint_boxes(model.on_samples(photos))
    crops = [(photo, box) for photo, found in zip(photos, shown, strict=True) for box in found.boxes]
    crops.sort(key=lambda crop: abs((crop[1].score or 0) - threshold))
    changes = []
    for photo, box in crops[:ANSWERS]:
        overlaps = ious(corners_of([box]), corners_of(of_kind(photo.boxes, box.label)))
        verdict = RIGHT if (overlaps >= _RIGHT_IOU).any() else WRONG
        changes.append(ReviewChange(photo, added_boxes=(TaggedBox(Box(box.xyxy, box.label), (verdict,)),)))
    return changes


def _scores(model: Predictor, photos: Sequence[Sample]) -> dict[str, Any]:
    scored = [
        score_boxes(found.boxes, photo.boxes, kinds=model.labels)
        for photo, found in zip(photos, model.on_samples(photos), strict=True)
    ]
    counts = [{"objects": image.objects, "kept": image.hits + image.false_alarms} for image in scored]
    kept = sum(photo["kept"] for photo in counts)
    objects = sum(photo["objects"] for photo in counts)
    return {
        **summarise_boxes(scored),
        "count_bias": kept / max(objects, 1) - 1,
        "kinds": summarise_kinds(scored),
        "photos": counts,
    }


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system
