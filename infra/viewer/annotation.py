"""The App's Annotate tab, in which people draw examples and what a model missed. It needs a schema for each field."""

from typing import Any

from camoflow.components.datasets.reviews import RIGHT, WRONG
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.models import lineup_of

# The tab shows only fields that have a schema. With this one, boxes are seen there but cannot be changed.
_ONLY_SHOWN = {"type": "detections", "component": "text", "read_only": True, "attributes": []}
_VERDICT = {
    "name": "tags",
    "type": "list<str>",
    "component": "checkboxes",
    "values": [RIGHT, WRONG],
    "default": [RIGHT],
}


def peoples_schemas(view: Any) -> list[str]:
    """The fields whose schema someone may have set up or changed."""
    return [name for name, schema in view.label_schemas.items() if schema != _ONLY_SHOWN]


def offer_drawing(view: Any) -> None:
    """Let people draw into the field `drawn`, beside the boxes that are there. Schemas that they changed stay."""
    schemas = {name: view.label_schemas[name] for name in peoples_schemas(view) if view.has_field(name)}
    active = [name for name in view.active_label_schemas if name in schemas]
    if fields.DRAWN not in schemas:
        schemas[fields.DRAWN] = {"type": "detections", "component": "text", "attributes": [_VERDICT]}
        active.insert(0, fields.DRAWN)
    classes = list(dict.fromkeys([*_classes_in(view), *schemas[fields.DRAWN].get("classes", ())]))
    box_fields = fields.fields_of(view, "Detections")
    shows_a_detector = any(model.boxes in box_fields for model in lineup_of(view).all)
    # A list takes no new name. So until there is a detector to correct, people type the kinds of their examples.
    if classes and (shows_a_detector or "classes" in schemas[fields.DRAWN]):
        schemas[fields.DRAWN] |= {"component": "dropdown", "classes": classes, "default": classes[0]}

    for name in (*(model.boxes for model in lineup_of(view).current), fields.TRUTH, fields.REVIEWED):
        if name in box_fields and name not in schemas:
            schemas[name] = _ONLY_SHOWN
            active.append(name)
    view.set_label_schemas(schemas)
    view.active_label_schemas = active


def _classes_in(view: Any) -> list[str]:
    """The labels of its boxes. The detectors' come first, and a new box gets the very first."""
    box_fields = fields.fields_of(view, "Detections")
    labels = []
    for name in (*(model.boxes for model in lineup_of(view).all), fields.TRUTH, fields.DRAWN, fields.REVIEWED):
        if name in box_fields:
            labels += fields.every_slice(view).distinct(f"{name}.detections.label")
    return [label for label in labels if label]
