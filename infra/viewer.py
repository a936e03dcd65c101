"""Datasets in FiftyOne. Its database is only a view: all that it shows, tags included, is kept in the store."""

import atexit
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import FileLock

from camoflow.components.datasets.blobs import load_added, load_mask
from camoflow.components.datasets.export import whole_file
from camoflow.components.datasets.images import encode_png
from camoflow.components.datasets.masks import as_grey
from camoflow.components.datasets.sample import Box, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.evaluation import SavedPrediction
from camoflow.components.files import write_whole
from camoflow.components.hashing import content_hash
from camoflow.components.pictures import ADDED, PREDICTED, TRUTH, Colour
from camoflow.components.progress import track
from camoflow.infra.mongodb import ADVICE, NoDatabase, database
from camoflow.infra.services import LOOPBACK, Service
from camoflow.infra.workspace import Workspace

_OWN_TAGS = {"rejected", "leaked", "unedited"}
_WORST_SHOWN = 50


@dataclass(frozen=True)
class Verdict:
    """What one model made of one sample."""

    prediction: SavedPrediction
    scores: Mapping[str, float]
    leak: str | None


@dataclass(frozen=True)
class Shown:
    sample: Sample
    verdicts: Mapping[str, Verdict]  # by the model's field name
    rejected: bool = False


def app_service(database_uri: str) -> Service:
    start = [sys.executable, "-m", "fiftyone.server.main", "--address", LOOPBACK]
    return Service(
        "fiftyone", 5151, lambda port: [*start, "--port", str(port)], {"FIFTYONE_DATABASE_URI": database_uri}
    )


@contextmanager
def connected(workspace: Workspace) -> Iterator[str]:
    """Point FiftyOne at the workspace's database, and give that database's URI."""
    with database(workspace) as uri:
        import fiftyone as fo
        from fiftyone.core import odm
        from pymongo.errors import PyMongoError

        fo.config.database_uri = uri
        fo.config.show_progress_bars = False
        try:
            odm.establish_db_conn(fo.config)
            fo.list_datasets()
        except (PyMongoError, OSError) as error:
            raise NoDatabase(f"MongoDB did not answer ({type(error).__name__}). {ADVICE}") from error
        try:
            yield uri
        finally:
            if not os.environ.get("FIFTYONE_DATABASE_URI"):
                # At exit FiftyOne would wait half a minute for a server that we have stopped by then.
                atexit.unregister(odm.database._delete_non_persistent_datasets_if_allowed)
                odm.database._disconnect()


def build_view(workspace: Workspace, name: str, rows: Sequence[Mapping[str, Shown]], worst_by: str | None) -> None:
    """Replace the FiftyOne dataset `name`. Each row maps slice names to samples, and is shown side by side."""
    import fiftyone as fo

    with FileLock(workspace.folder("services") / "fiftyone-build.lock"):
        tags = _keep_tags(workspace, name)
        dataset = fo.Dataset(name, persistent=True, overwrite=True)
        dataset.info["camoflow"] = True
        grouped = any(len(row) > 1 for row in rows)
        if grouped:
            dataset.add_group_field("pair", default="generated")
        samples = []
        for row in track(rows, "Preparing samples"):
            group = fo.Group()
            for slice_name, shown in row.items():
                samples.append(_as_fiftyone(workspace, shown, tags))
                if grouped:
                    samples[-1]["pair"] = group.element(slice_name)
        dataset.add_samples(samples)
        _show_everything(dataset)
        _save_views(dataset, worst_by)


def _keep_tags(workspace: Workspace, name: str) -> dict[str, list[str]]:
    """Copy people's tags into the store before their dataset is rebuilt, and return all that the store has."""
    import fiftyone as fo

    storage, key = workspace.store.storage, f"tags/{name}.json"
    tags: dict[str, list[str]] = json.loads(storage.read(key)) if storage.exists(key) else {}
    if fo.dataset_exists(name):
        dataset = fo.load_dataset(name)
        if not dataset.info.get("camoflow"):
            raise CamoflowError(f"FiftyOne already has a dataset '{name}' that camoflow did not make. Rename one.")
        if dataset.has_field("identity"):
            everything = dataset.select_group_slices() if dataset.group_field else dataset
            # An original appears once beside each of its variants, and a tag on any of those counts.
            current: dict[str, set[str]] = {}
            for identity, given in zip(*everything.values(["identity", "tags"]), strict=True):
                current.setdefault(identity, set()).update(set(given or ()) - _OWN_TAGS)
            tags |= {identity: sorted(given) for identity, given in current.items()}
            storage.write(key, json.dumps({identity: given for identity, given in tags.items() if given}).encode())
    return tags


def _as_fiftyone(workspace: Workspace, shown: Shown, tags: Mapping[str, list[str]]) -> Any:
    import fiftyone as fo

    sample, blobs = shown.sample, workspace.store.blobs

    def on_disk(data: bytes, suffix: str = ".png") -> str:
        file = workspace.cache("media") / f"{content_hash(data)[:32]}{suffix}"
        if not file.exists():
            write_whole(file, data)
        return str(file)

    leaks = [verdict.leak for verdict in shown.verdicts.values() if verdict.leak]
    states = {"rejected": shown.rejected, "leaked": leaks, "unedited": sample.note and not shown.rejected}
    item = fo.Sample(
        on_disk(*whole_file(sample, blobs)),
        tags=[*(tag for tag, applies in states.items() if applies), *tags.get(sample.identity, ())],
        metadata=fo.ImageMetadata(width=sample.width, height=sample.height),
        name=sample.name,
        identity=sample.identity,
    )
    fields: dict[str, Any] = {"category": sample.category, "note": sample.note, "leak": leaks[0] if leaks else None}
    if sample.mask:
        fields["mask"] = fo.Segmentation(mask_path=on_disk(encode_png(as_grey(load_mask(sample, blobs)))))
    if sample.edits:
        first = sample.edits[0]
        regions = [Box(edit.region, edit.prompt or edit.kind, edit.score) for edit in sample.edits]
        fields["added"] = fo.Segmentation(mask_path=on_disk(encode_png(as_grey(load_added(sample, blobs)))))
        fields["region"] = _detections(regions, sample)
        fields |= {"prompt": first.prompt, "gate_score": first.score, "seed": first.seed}
    for model, verdict in shown.verdicts.items():
        if verdict.prediction.map:
            fields[model] = fo.Heatmap(map_path=on_disk(blobs.read(verdict.prediction.map)), range=[0, 255])
        fields[f"{model}_objects"] = _detections([box for box in verdict.prediction.boxes if box.kept], sample)
        fields |= {f"{model}_{metric}": value for metric, value in verdict.scores.items()}
    item.update_fields({field: value for field, value in fields.items() if value is not None})
    return item


def _detections(boxes: Sequence[Box], sample: Sample) -> Any:
    import fiftyone as fo

    def relative(box: Box) -> list[float]:
        left, top, right, bottom = box.xyxy
        return [left / sample.width, top / sample.height, (right - left) / sample.width, (bottom - top) / sample.height]

    return fo.Detections(
        detections=[fo.Detection(label=b.label, bounding_box=relative(b), confidence=b.score) for b in boxes]
    )


def _show_everything(dataset: Any) -> None:
    """By default the App hides masks and numbers, and draws a 0/255 mask nearly black."""
    import fiftyone as fo

    schema = dataset.get_field_schema()
    heatmaps = [name for name, field in schema.items() if getattr(field, "document_type", None) is fo.Heatmap]
    colours: dict[str, Colour] = {"mask": TRUTH, "added": ADDED, "region": ADDED, **dict.fromkeys(heatmaps, PREDICTED)}
    colours = {name: colour for name, colour in colours.items() if name in schema}
    numbers = [name for name in schema if name in ("prompt", "gate_score", "note") or name.endswith("_s_measure")]
    active = fo.DatasetAppConfig.default_active_fields(dataset)
    active.paths = [*colours, *numbers]
    dataset.app_config.active_fields = active
    fields = [{"path": name, "fieldColor": "#{:02x}{:02x}{:02x}".format(*colour)} for name, colour in colours.items()]
    dataset.app_config.color_scheme = fo.ColorScheme(color_by="field", fields=fields, opacity=0.5)
    dataset.save()


def _save_views(dataset: Any, worst_by: str | None) -> None:
    accepted = dataset.match_tags("rejected", bool=False)
    dataset.save_view("accepted", accepted)
    dataset.save_view("rejected", dataset.match_tags("rejected"))
    dataset.save_view("leaked", dataset.match_tags("leaked"))
    if worst_by:
        dataset.save_view("worst", accepted.exists(worst_by).sort_by(worst_by).limit(_WORST_SHOWN))
