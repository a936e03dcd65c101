"""The files that views show. They lie in the workspace's cache, and FiftyOne knows them by absolute paths."""

from pathlib import Path
from typing import Any

from camoflow.components.support.files import write_whole
from camoflow.infra.viewer.tags import every_slice, fields_of
from camoflow.infra.workspace import Workspace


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
    for name in fo.list_datasets(tags="camoflow"):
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
    import fiftyone as fo

    masks = [f"{name}.mask_path" for name in fields_of(view, fo.Segmentation)]
    maps = [f"{name}.map_path" for name in fields_of(view, fo.Heatmap)]
    return ["filepath", *masks, *maps]
