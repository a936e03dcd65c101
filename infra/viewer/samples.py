"""One stored sample, with what models made of it, as the fields of a FiftyOne sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from camoflow.components.datasets.blobs import load_added, load_mask
from camoflow.components.datasets.export import whole_file
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Mask, encode_png
from camoflow.components.imaging.location import location_of
from camoflow.components.imaging.masks import as_grey
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import Matched, match_kept, of_kind, score_boxes
from camoflow.components.scoring.evaluation import SavedPrediction
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.documents import Document, detections_field, new_detection, new_label
from camoflow.infra.viewer.fields import ModelFields
from camoflow.infra.viewer.media import cache_file
from camoflow.infra.workspace import Workspace

_NOTABLE_SHARE = 0.05  # of an added object
_MAX_OUTLINES = 100  # a noisy mask has thousands of specks
_OUTLINE_TOLERANCE = 0.001  # of the photo's longer side


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one model made of one sample."""

    prediction: SavedPrediction
    scores: Mapping[str, float]
    leak: str | None
    truth: Sequence[Box] | None = None  # what its boxes are judged against
    kinds: Sequence[str] = ()  # those that are judged or counted apart


@dataclass(frozen=True, kw_only=True)
class Shown:
    sample: Sample
    results: Mapping[str, Result]  # by the model's reference
    rejected: bool = False  # by the generator


def as_document(workspace: Workspace, shown: Shown, models: Sequence[ModelFields]) -> Document:
    """The sample's fields, without people's work. Its image, masks and maps are written to the cache."""
    sample = shown.sample
    blobs = workspace.store.blobs
    leaks = [result.leak for result in shown.results.values() if result.leak]
    own_tags = {
        fields.REJECTED: shown.rejected,
        fields.LEAKED: bool(leaks),
        fields.UNEDITED: bool(sample.note) and not shown.rejected,
    }
    document: Document = {
        "filepath": cache_file(workspace, *whole_file(sample, blobs)),
        "tags": [tag for tag, applies in own_tags.items() if applies],
        "metadata": {"_cls": "ImageMetadata", "width": sample.width, "height": sample.height},
        "name": sample.name,
        "category": sample.category,
        "note": sample.note,
        "leak": leaks[0] if leaks else None,
        "identity": sample.identity,
        "record": fields.RECORD.dump_json(sample).decode(),
    }
    location = location_of(blobs.read(sample.image))
    if location:
        document["location"] = new_label("GeoLocation", point={"type": "Point", "coordinates": list(location)})
    if sample.boxes:
        document[fields.TRUTH] = detections_field(new_detection(box, sample) for box in sample.boxes)
    if sample.mask:
        mask = load_mask(sample, blobs)
        document[fields.MASK] = _filled(workspace, mask)
        document[fields.MASK_OUTLINE] = _outlined(mask)
    if sample.edits:
        document |= _edit_fields(workspace, sample)
    for model in models:
        if model.reference in shown.results:
            document |= _model_fields(workspace, sample, model, shown.results[model.reference])
    return {name: value for name, value in document.items() if value is not None}


def _edit_fields(workspace: Workspace, sample: Sample) -> Document:
    added = load_added(sample, workspace.store.blobs)
    regions = [Box(edit.region, edit.prompt or edit.kind, edit.score) for edit in sample.edits]
    first = sample.edits[0]
    return {
        fields.ADDED: _filled(workspace, added),
        fields.ADDED_OUTLINE: _outlined(added),
        fields.REGION: detections_field(new_detection(region, sample) for region in regions),
        "prompt": first.prompt,
        "gate_score": first.score,
        "seed": first.seed,
    }


def _filled(workspace: Workspace, mask: Mask) -> Document:
    return new_label("Segmentation", mask_path=cache_file(workspace, encode_png(as_grey(mask)), ".png"))


def _outlined(mask: Mask) -> Document:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    size_wh = mask.shape[::-1]
    shapes = []
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:_MAX_OUTLINES]:
        corners = cv2.approxPolyDP(contour, _OUTLINE_TOLERANCE * max(size_wh), closed=True)
        pixel_centres = corners.reshape(-1, 2) + 0.5
        shapes.append((pixel_centres / size_wh).round(5).tolist())
    outline = new_label("Polyline", attributes={}, points=shapes, closed=True, filled=False)
    return {"_cls": "Polylines", "polylines": [outline] if shapes else []}


def _model_fields(workspace: Workspace, sample: Sample, model: ModelFields, result: Result) -> Document:
    prediction = result.prediction
    matched = None if result.truth is None else match_kept(prediction.boxes, result.truth, kinds=result.kinds)
    detections = []
    for outcome, boxes in _by_outcome(prediction.boxes, matched or Matched()).items():
        detections += [new_detection(box, sample, outcome=outcome) for box in boxes]
    document: Document = {model.boxes: detections_field(detections)}
    if matched:
        missed = [new_detection(box, sample, outcome=fields.MISSED) for box in matched.missed]
        document[model.missed] = detections_field(missed)
    if prediction.map:
        file = cache_file(workspace, workspace.store.blobs.read(prediction.map), ".png")
        document[model.map] = new_label("Heatmap", map_path=file, range=[0, 255])
    for metric, name in model.scores.items():
        document[name] = result.scores.get(metric)
    document[model.result] = _kinds_in_words(result) if result.kinds else _in_words(result.scores)
    return document


def _by_outcome(boxes: Sequence[Box], matched: Matched) -> dict[str, list[Box]]:
    """The App draws in this order, so the boxes that count lie on top. Those that nothing judges are only found."""
    judged = {*matched.hits, *matched.false_alarms, *matched.ignored}
    return {
        fields.UNDER_THRESHOLD: [box for box in boxes if not box.kept],
        fields.FOUND: [box for box in boxes if box.kept and box not in judged],
        fields.IN_A_CROWD: matched.ignored,
        fields.HIT: matched.hits,
        fields.FALSE_ALARM: matched.false_alarms,
    }


def _kinds_in_words(result: Result) -> str | None:
    """Such as "can: found 1 of 2, 1 false; cup: found 0 of 1", or without labels "can: 2; cup: 1"."""
    parts = []
    for kind in result.kinds:
        kept = [box for box in of_kind(result.prediction.boxes, kind) if box.kept]
        if result.truth is None:
            words = str(len(kept)) if kept else None
        else:
            score = score_boxes(kept, of_kind(result.truth, kind))
            words = _in_words(score.metrics) if score.objects or score.false_alarms else None
        if words:
            parts.append(f"{kind}: {words}")
    return "; ".join(parts) or None


def _in_words(scores: Mapping[str, float]) -> str | None:
    """The grid shows a number without its name, so it gets this instead, in the model's colour."""
    if "s_measure" in scores:
        parts = [f"S {scores['s_measure']:.2f}"]
        if scores.get("added_flagged", 0) >= _NOTABLE_SHARE:
            parts.append(f"flags {scores['added_flagged']:.0%} of added")
    elif "hits" in scores:
        parts = [f"found {scores['hits']:.0f} of {scores['objects']:.0f}"]
        if scores["false_alarms"]:
            parts.append(f"{scores['false_alarms']:.0f} false")
    else:
        return None
    return ", ".join(parts)
