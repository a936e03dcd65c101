"""How the App opens a view: the sidebar's groups, and what is switched on."""

from collections.abc import Sequence
from typing import Any

from camoflow.infra.viewer import fields
from camoflow.infra.viewer.models import lineup_of

_LABELS = [fields.MASK_OUTLINE, fields.ADDED_OUTLINE, fields.TRUTH, fields.DRAWN, fields.REVIEWED]
_MORE_LABELS = [fields.MASK, fields.ADDED, fields.REGION]
_ABOUT = ["name", "category", "prompt", "gate_score", "note", fields.EXCLUDED, "leak", "seed", "location"]
_INTERNAL = [
    "id",
    "filepath",
    "created_at",
    "last_modified_at",
    "metadata.width",
    "metadata.height",
    "metadata.size_bytes",
    "metadata.mime_type",
    "metadata.num_channels",
    f"{fields.PAIR}.name",
    f"{fields.PAIR}.id",
    "identity",
    "record",
    fields.LAST_COPIED,
]
_MAPS_SWITCHED_ON = 2  # more on top of each other would hide the photo


def arrange_sidebar(view: Any) -> None:
    """Labels and models come first, and what only camoflow reads comes last. The App adds people's own fields."""
    import fiftyone as fo

    def group(name: str, paths: Sequence[str], expanded: bool) -> Any:
        present = [path for path in paths if path in fields.TAG_PATHS or view.has_field(path)]
        return fo.SidebarGroupDocument(name=name, paths=present, expanded=expanded)

    lineup = lineup_of(view)
    groups = [group("tags", fields.TAG_PATHS, expanded=True), group("labels", [*_LABELS, *_MORE_LABELS], expanded=True)]
    scores = []
    for model in lineup.current:
        groups.append(group(model.short_name, [model.map, model.boxes, model.missed, model.result], expanded=True))
        scores.append(group(f"{model.short_name} scores", list(model.scores.values()), expanded=False))
    earlier = [name for model in lineup.earlier for name in model.all]
    groups += [group("sample", _ABOUT, expanded=True), *scores, group("earlier models", earlier, expanded=False)]
    groups.append(group("metadata", _INTERNAL, expanded=False))
    view.app_config.sidebar_groups = [group for group in groups if group.paths]


def switch_on_fields(view: Any) -> None:
    import fiftyone as fo

    models = lineup_of(view).current
    maps = [model.map for model in models if view.has_field(model.map)]
    detectors = [model for model in models if model.map not in maps]
    scored = [model for model in detectors if view.has_field(model.missed)]
    # Scored boxes are coloured by their outcome, so two such models could not be told apart.
    boxes = [scored[0].boxes, scored[0].missed] if scored else [model.boxes for model in detectors]
    # A hit or a miss lies on each labelled object, and a third box there would hide them.
    labels = [name for name in _LABELS if not (scored and name == fields.TRUTH)]
    words = [*(model.result for model in models[:_MAPS_SWITCHED_ON]), "note", "prompt", fields.EXCLUDED]
    wanted = [*labels, *maps[:_MAPS_SWITCHED_ON], *boxes, *words]
    peoples = [name for name in fo.DatasetAppConfig.default_active_fields(view).paths if not fields.is_ours(name)]
    present = [name for name in wanted if view.has_field(name)]
    view.app_config.active_fields = fo.core.odm.dataset.ActiveFields(paths=[*present, *peoples], exclude=False)
