"""The files that views show. They lie in the workspace's cache, and FiftyOne knows them by absolute paths."""

from pathlib import Path
from typing import Any

from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import content_hash
from camoflow.infra.viewer.fields import OUR_DATASET, every_slice, fields_of
from camoflow.infra.workspace import Workspace


def cache_file(workspace: Workspace, data: bytes, suffix: str) -> str:
    """Write a file for the App to show, and give its path."""
    file = workspace.cache("media") / f"{content_hash(data)[:32]}{suffix}"
    write_whole(file, data)
    return str(file)


def is_missing_its_file(value: object) -> bool:
    """Whether a sample's field is a map whose file has left the cache."""
    return isinstance(value, dict) and bool(value.get("map_path")) and not Path(value["map_path"]).exists()


def has_its_files(view: Any) -> bool:
    """The cache has a limited size, so they may be gone."""
    columns = every_slice(view).values(_path_fields(view))
    return all(Path(file).exists() for column in columns for file in column if file)


def may_have_moved(workspace: Workspace) -> bool:
    """Whether the views in the workspace's own database may point at another place."""
    record = _last_place(workspace)
    return record.parent.is_dir() and not (record.exists() and record.read_bytes() == bytes(workspace.root))


def follow_move(workspace: Workspace) -> None:
    """Point the views in the workspace's own database at where its cache is now."""
    import fiftyone as fo

    media = workspace.cache("media")
    for name in fo.list_datasets(tags=OUR_DATASET):
        view = fo.load_dataset(name, reload=True)
        samples = every_slice(view)
        for field in _path_fields(view):
            moved = {
                sample_id: str(media / Path(file).name)
                for sample_id, file in zip(*samples.values(["id", field]), strict=True)
                if file and Path(file).parent != media and Path(file).match("cache/media/*")
            }
            if moved:
                samples.set_values(field, moved, key_field="id")
    write_whole(_last_place(workspace), bytes(workspace.root))


def _last_place(workspace: Workspace) -> Path:
    return workspace.root / "mongodb" / "workspace.txt"


def _path_fields(view: Any) -> list[str]:
    masks = [f"{name}.mask_path" for name in fields_of(view, "Segmentation")]
    maps = [f"{name}.map_path" for name in fields_of(view, "Heatmap")]
    return ["filepath", *masks, *maps]
