"""The saved views that camoflow offers. They are queries, so they follow the tags as people give them."""

from typing import Any

from camoflow.components.datasets.reviews import REJECT
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.crops import CROP_VIEWS, crops_of
from camoflow.infra.viewer.models import lineup_of

_OURS = "camoflow_saved_views"  # in a view's info
_OURS_IN_0_2_0 = ("accepted", "rejected", "leaked", "worst")
_WORST_SHOWN = 50
_LABEL_LISTS = {"Detections": "detections", "Polylines": "polylines"}


def peoples_saved_views(view: Any) -> list[str]:
    """The stages of their queries, as text."""
    ours = view.info.get(_OURS, _OURS_IN_0_2_0)
    return [stage for saved in view._doc.get_saved_views() if saved.name not in ours for stage in saved.view_stages]


def save_views(view: Any) -> None:
    """Replace camoflow's saved views. One of people's that has the same name stays instead."""
    from fiftyone.core.utils import to_slug

    for name in view.info.get(_OURS, _OURS_IN_0_2_0):
        if view.has_saved_view(name):
            view.delete_saved_view(name)
    peoples = {to_slug(name) for name in view.list_saved_views()}
    offered = {name: offer for name, offer in _offered(view).items() if to_slug(name) not in peoples}
    view.info[_OURS] = list(offered)
    view.info[CROP_VIEWS] = [name for name, (query, _) in offered.items() if query._is_patches]
    view.save()
    for name, (query, description) in offered.items():
        view.save_view(name, query, description=description, overwrite=True)


def _offered(view: Any) -> dict[str, tuple[Any, str]]:
    """Each one's query and description, by its name."""
    is_rejected = _is_rejected(view)
    accepted = view.match(~is_rejected)
    offered = {
        "accepted": (accepted, "What nobody has rejected"),
        "rejected": (view.match(is_rejected), "Rejected by a person or by the generator"),
        "leaked": (view.match_tags(fields.LEAKED), "Seen by a model in training"),
    }
    models = lineup_of(view).current
    for model in models[:1]:
        for metric in ("s_measure", "errors"):
            score = model.scores[metric]
            if view.has_field(score):
                worst = accepted.exists(score).sort_by(score, reverse=metric == "errors").limit(_WORST_SHOWN)
                offered["worst"] = (worst, f"Where {model.reference} does worst")
    box_fields = fields.fields_of(view, "Detections")
    detectors = [model for model in models if model.boxes in box_fields and not view.has_field(model.map)]
    for position, model in enumerate(detectors):
        number = f" {position + 1}" if position else ""
        unchecked, checked = crops_of(view, model.boxes)
        offered[f"check{number}"] = (unchecked, f"Boxes of {model.reference} without a verdict, least certain first")
        offered[f"checked{number}"] = (checked, f"Boxes of {model.reference} with a verdict")
    return offered


def _is_rejected(view: Any) -> Any:
    """The expression for what `marks.read_review` and `reviews.is_rejected` decide."""
    import fiftyone as fo

    def has_reject(path: str) -> Any:
        return fo.ViewField(path).if_null([]).map(fo.ViewField().lower()).contains(REJECT)

    def is_tagged(prefix: str) -> list[Any]:
        conditions = [has_reject(f"{prefix}tags")]
        for name, field in view.get_field_schema().items():
            kind = fields.kind_of(field)
            if kind in _LABEL_LISTS:
                labels = fo.ViewField(f"{prefix}{name}.{_LABEL_LISTS[kind]}").if_null([])
                conditions.append(labels.filter(has_reject("tags")).length() > 0)
            elif kind in ("Segmentation", "Heatmap"):
                conditions.append(has_reject(f"{prefix}{name}.tags"))
        return conditions

    conditions = [
        fo.ViewField("tags").contains(fields.REJECTED),
        fo.ViewField(fields.EXCLUDED).exists(),
        *is_tagged(""),
    ]
    if view.group_field:
        conditions += is_tagged(f"groups.{fields.ORIGINAL}.")
    return fo.ViewField.any(conditions)
