"""Building a FiftyOne dataset from samples and what models made of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from filelock import FileLock

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import ADDED, PREDICTED, TRUTH, Colour
from camoflow.components.imaging.location import Location, location_of
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.infra.store.reviews import reviews_of
from camoflow.infra.viewer.media import has_its_files
from camoflow.infra.viewer.names import DATASET, view_name
from camoflow.infra.viewer.samples import Shown, as_fiftyone, write_files
from camoflow.infra.viewer.tags import fields_of, keep_tags, mark_as_copied
from camoflow.infra.workspace import Workspace

_WORST_SHOWN = 50
_OUTCOME_COLOURS = {"true positive": "#29b6f6", "false positive": "#ff1744", "in a crowd": "#bdbdbd"}


Row = Mapping[str, Shown]  # slice → sample; the samples of a row are shown side by side


def build_view(workspace: Workspace, stored_name: str, key: str, make_rows: Callable[[], Sequence[Row]]) -> str:
    """Make FiftyOne show what `key` stands for, unless it does already. Gives what it calls that dataset."""
    import fiftyone as fo

    with FileLock(workspace.folder("services") / "fiftyone-build.lock"):
        name = view_name(stored_name)
        existing = fo.load_dataset(name, reload=True) if fo.dataset_exists(name) else None
        if existing is not None and "camoflow" not in existing.tags:
            raise CamoflowError(f"FiftyOne already has a dataset '{name}' that camoflow did not make. Rename one.")
        if existing is not None and existing.info.get("camoflow_key") == key and has_its_files(existing):
            return name
        rows = make_rows()
        workspace.trim_caches()
        if existing is not None:
            keep_tags(workspace.store, existing)
        reviews = reviews_of(workspace.store, stored_name)
        dataset = fo.Dataset(name, persistent=True, overwrite=True)
        dataset.tags = ["camoflow"]
        grouped = any(len(row) > 1 for row in rows)
        if grouped:
            dataset.add_group_field("pair", default="generated")

        def read(shown: Shown) -> tuple[dict[str, str], Location | None]:
            return write_files(workspace, shown), location_of(workspace.store.blobs.read(shown.sample.image))

        samples, prepared = [], in_threads(read, (shown for row in rows for shown in row.values()))
        for row in track(rows, "Preparing samples"):
            group = fo.Group()
            for slice_name, shown in row.items():
                samples.append(as_fiftyone(shown, *next(prepared), reviews.get(shown.sample.identity)))
                if grouped:
                    samples[-1]["pair"] = group.element(slice_name)
        dataset.add_samples(samples, dynamic=True)
        _show_everything(dataset)
        _save_views(dataset)
        mark_as_copied(dataset)
        dataset.info.update({"camoflow_key": key, DATASET: stored_name})
        dataset.save()
    return name


def _show_everything(dataset: Any) -> None:
    """By default the App hides masks and numbers, and draws a 0/255 mask nearly black."""
    import fiftyone as fo

    schema = dataset.get_field_schema()
    maps = fields_of(dataset, fo.Heatmap)
    boxes = [name for name in fields_of(dataset, fo.Detections) if name.endswith("_objects")]
    boxes = [name for name in boxes if name.removesuffix("_objects") not in maps]
    colours: dict[str, Colour] = {"mask": TRUTH, "truth": TRUTH, "added": ADDED, "region": ADDED, "reviewed": ADDED}
    colours = {name: colour for name, colour in colours.items() if name in schema} | dict.fromkeys(
        [*maps, *boxes], PREDICTED
    )
    fields = []
    for name, colour in colours.items():
        code = "#{:02x}{:02x}{:02x}".format(*colour)
        fields.append({"path": name, "fieldColor": code})
        if name in boxes:
            by_outcome = [{"value": outcome, "color": code} for outcome, code in _OUTCOME_COLOURS.items()]
            fields[-1] |= {"colorByAttribute": "outcome", "valueColors": by_outcome}  # type: ignore[dict-item]
    judged = any(dataset.has_field(f"{name}.detections.outcome") for name in boxes)
    dataset.app_config.color_scheme = fo.ColorScheme(
        color_by="value" if judged else "field", fields=fields, opacity=0.7 if boxes else 0.4
    )
    active = fo.DatasetAppConfig.default_active_fields(dataset)
    numbers = [
        name for name in schema if name in ("prompt", "gate_score", "note") or name.endswith(("_s_measure", "_errors"))
    ]
    # Several maps on top of each other would hide the photo, so the others are a click away.
    active.paths = [*(name for name in colours if name not in maps[1:]), *numbers]
    dataset.app_config.active_fields = active


def _save_views(dataset: Any) -> None:
    accepted = dataset.match_tags("rejected", bool=False)
    dataset.save_view("accepted", accepted)
    dataset.save_view("rejected", dataset.match_tags("rejected"))
    dataset.save_view("leaked", dataset.match_tags("leaked"))
    for score in [name for name in dataset.get_field_schema() if name.endswith(("_s_measure", "_errors"))][:1]:
        dataset.save_view(
            "worst", accepted.exists(score).sort_by(score, reverse=score.endswith("_errors")).limit(_WORST_SHOWN)
        )
