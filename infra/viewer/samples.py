"""One sample as FiftyOne holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from camoflow.components.datasets.blobs import load_added, load_mask
from camoflow.components.datasets.export import whole_file
from camoflow.components.datasets.reviews import Review
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.location import Location
from camoflow.components.imaging.masks import as_grey
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import FALSE_ALARM, HIT, IGNORED, match
from camoflow.components.scoring.evaluation import SavedPrediction
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import content_hash
from camoflow.infra.viewer.tags import OWN_TAGS, RECORD
from camoflow.infra.workspace import Workspace

_OUTCOMES = {HIT: "true positive", FALSE_ALARM: "false positive", IGNORED: "in a crowd"}


@dataclass(frozen=True)
class Verdict:
    """What one model made of one sample."""

    prediction: SavedPrediction
    scores: Mapping[str, float]
    leak: str | None
    truth: Sequence[Box] | None = None  # what its boxes are judged against


@dataclass(frozen=True)
class Shown:
    sample: Sample
    verdicts: Mapping[str, Verdict]  # by the model's field name
    rejected: bool = False


def write_files(workspace: Workspace, shown: Shown) -> dict[str, str]:
    """FiftyOne reads whole files. Gives the path of the image, and of each field that has one."""
    sample, blobs = shown.sample, workspace.store.blobs

    def on_disk(data: bytes, suffix: str = ".png") -> str:
        file = workspace.cache("media") / f"{content_hash(data)[:32]}{suffix}"
        write_whole(file, data)
        return str(file)

    masks = {"mask": load_mask(sample, blobs)} if sample.mask else {}
    masks |= {"added": load_added(sample, blobs)} if sample.edits else {}
    files = {field: on_disk(encode_png(as_grey(mask))) for field, mask in masks.items()}
    files |= {model: on_disk(blobs.read(v.prediction.map)) for model, v in shown.verdicts.items() if v.prediction.map}
    return files | {"image": on_disk(*whole_file(sample, blobs))}


def as_fiftyone(shown: Shown, files: Mapping[str, str], location: Location | None, review: Review | None) -> Any:
    import fiftyone as fo

    sample = shown.sample
    leaks = [verdict.leak for verdict in shown.verdicts.values() if verdict.leak]
    states = (shown.rejected, leaks, sample.note and not shown.rejected)
    item = fo.Sample(
        files["image"],
        tags=[
            *(tag for tag, applies in zip(OWN_TAGS, states, strict=True) if applies),
            *(review.tags if review else ()),
        ],
        metadata=fo.ImageMetadata(width=sample.width, height=sample.height),
    )
    fields: dict[str, Any] = {"name": sample.name, "category": sample.category, "note": sample.note}
    fields |= {
        "leak": leaks[0] if leaks else None,
        "identity": sample.identity,
        "record": RECORD.dump_json(sample).decode(),
    }
    if location:
        fields["location"] = fo.GeoLocation(point=list(location))
    if sample.mask:
        fields["mask"] = fo.Segmentation(mask_path=files["mask"])
    if sample.boxes:
        fields["truth"] = _detections(sample.boxes, sample)
    if sample.edits:
        first = sample.edits[0]
        fields["added"] = fo.Segmentation(mask_path=files["added"])
        fields["region"] = _detections([Box(e.region, e.prompt or e.kind, e.score) for e in sample.edits], sample)
        fields |= {"prompt": first.prompt, "gate_score": first.score, "seed": first.seed}
    if review and (tagged := [entry for entry in review.boxes if entry.tags]):
        fields["reviewed"] = _detections([t.box for t in tagged], sample, tags=[list(t.tags) for t in tagged])
    for model, verdict in shown.verdicts.items():
        kept = [box for box in verdict.prediction.boxes if box.kept]
        marks = {} if verdict.truth is None else {"outcome": [_OUTCOMES[x] for x in match(kept, verdict.truth)[0]]}
        if verdict.prediction.map:
            fields[model] = fo.Heatmap(map_path=files[model], range=[0, 255])
        fields[f"{model}_objects"] = _detections(kept, sample, **marks)
        fields |= {f"{model}_{metric}": value for metric, value in verdict.scores.items()}
    item.update_fields({field: value for field, value in fields.items() if value is not None})
    return item


def _detections(boxes: Sequence[Box], sample: Sample, **attributes: Sequence[object]) -> Any:
    import fiftyone as fo

    detections = []
    for position, box in enumerate(boxes):
        left, top, right, bottom = box.xyxy
        shares = [
            left / sample.width,
            top / sample.height,
            (right - left) / sample.width,
            (bottom - top) / sample.height,
        ]
        own = {name: values[position] for name, values in attributes.items()}
        detections.append(fo.Detection(label=box.label, bounding_box=shares, confidence=box.score, **own))
    return fo.Detections(detections=detections)
