"""The colours of a view, and the key that explains them."""

from collections import Counter
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from camoflow.components.datasets.reviews import REJECT, RIGHT, WRONG
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.fields import ModelFields
from camoflow.infra.viewer.models import lineup_of

_GREEN, _YELLOW, _WHITE, _GREY, _PURPLE = "#00e676", "#ffc400", "#ffffff", "#9e9e9e", "#b388ff"
_BLUE, _RED, _ORANGE, _TEAL, _BROWN = "#29b6f6", "#ff1744", "#ff9100", "#00897b", "#8d2b0b"
_MODEL_COLOURS = ("#ff2d95", "#00b0ff", "#ff6d00", "#304ffe", "#18ffff", "#a1887f")
_BOTH_MODELS = "#b05fb8"  # the first two, one over the other
_NO_VALUE = "None"  # how the App's colour scheme names an attribute that is not set


@dataclass(frozen=True)
class KeyLine:
    colour: str
    meaning: str


_FIELDS = {
    fields.TRUTH: KeyLine(_GREEN, "The dataset's own box"),
    fields.MASK_OUTLINE: KeyLine(_GREEN, "Outline: the hidden object, which should be found"),
    fields.ADDED_OUTLINE: KeyLine(_YELLOW, "Outline: the added object, which should be ignored"),
    fields.DRAWN: KeyLine(_PURPLE, "Drawn by a person, without a verdict"),
}
_SWITCHED_OFF = {fields.MASK: _GREEN, fields.ADDED: _YELLOW, fields.REGION: _YELLOW, fields.REVIEWED: _PURPLE}
_OUTCOMES = {
    fields.HIT: KeyLine(_BLUE, "Hit: a detection on a labelled object"),
    fields.FALSE_ALARM: KeyLine(_RED, "False alarm: a detection on no labelled object"),
    fields.MISSED: KeyLine(_ORANGE, "Missed: a labelled object without a detection"),
    fields.IN_A_CROWD: KeyLine(_WHITE, "In a crowd: not scored"),
}
_UNDER_THRESHOLD = KeyLine(_GREY, "Under the model's threshold: not counted")
_VERDICTS = {
    RIGHT: KeyLine(_TEAL, "Marked right"),
    WRONG: KeyLine(_BROWN, "Marked wrong"),
}


def set_colours(view: Any) -> None:
    """Colours that people gave to their own fields stay."""
    import fiftyone as fo

    schema = view.get_field_schema()
    entries = [_one_colour(name, line.colour) for name, line in _FIELDS.items()]
    entries += [_one_colour(name, colour) for name, colour in _SWITCHED_OFF.items()]
    entries += [_one_colour(name, _GREY) for name in ("note", "prompt", fields.EXCLUDED)]
    for model, colour in _model_colours(view):
        by_outcome = {outcome: line.colour for outcome, line in _OUTCOMES.items()}
        by_outcome |= {fields.UNDER_THRESHOLD: _UNDER_THRESHOLD.colour, fields.FOUND: colour, _NO_VALUE: colour}
        entries.append(_one_colour(model.boxes, colour) | {"valueColors": _value_colours(by_outcome)})
        entries.append(_one_colour(model.missed, _ORANGE) | {"valueColors": _value_colours(by_outcome)})
        entries.append(_one_colour(model.map, colour))
        by_text = _result_colours(view, model, colour)
        entries.append({"path": model.result, "fieldColor": colour, "valueColors": _value_colours(by_text)})
    entries = [entry for entry in entries if entry["path"] in schema]

    tag_colours = {REJECT: _RED} | dict.fromkeys(fields.OWN_TAGS, _GREY)
    entries.append({"path": "tags", "fieldColor": _RED, "valueColors": _value_colours(tag_colours)})
    verdict_colours = {verdict: line.colour for verdict, line in _VERDICTS.items()} | {REJECT: _RED}
    before = view.app_config.color_scheme
    for entry in (before and before.fields) or ():
        if not fields.is_ours(entry["path"]) and entry["path"] != "tags":
            entries.append(entry)
    view.app_config.color_scheme = fo.ColorScheme(
        color_by="value" if _by_value(view) else "field",
        fields=entries,
        label_tags={"fieldColor": _PURPLE, "valueColors": _value_colours(verdict_colours)},
        opacity=0.8 if _by_value(view) else 0.55,
    )


def key_of(view: Any) -> list[KeyLine]:
    """What each colour in this view means."""
    schema = view.get_field_schema()
    current = lineup_of(view).current
    lines = [line for name, line in _FIELDS.items() if name in schema]
    for model, colour in _model_colours(view):
        if model not in current:
            continue
        if model.map in schema:
            lines.append(KeyLine(colour, f"Fill and score: {model.reference}"))
        elif model.missed in schema and _by_value(view):
            lines += _outcome_lines(view, model, colour)
        else:
            lines.append(KeyLine(colour, f"Found by {model.reference}"))
    if sum(model.map in schema for model in current) > 1:
        lines.append(KeyLine(_BOTH_MODELS, "Fill: where the first two models agree"))
    if _by_value(view):
        lines += [_UNDER_THRESHOLD, *_VERDICTS.values()]
    return list(dict.fromkeys(lines))


def _outcome_lines(view: Any, model: ModelFields, colour: str) -> list[KeyLine]:
    """With several kinds, each line says how many boxes of each kind have that outcome."""
    counts: Counter[tuple[str, str]] = Counter()
    for field in (model.boxes, model.missed):
        paths = [f"{field}.detections.{fields.OUTCOME}", f"{field}.detections.label"]
        counts.update(zip(*fields.every_slice(view).values(paths, unwind=True), strict=True))
    kinds_found = {kind for outcome, kind in counts if outcome not in (fields.MISSED, None)}
    if len(kinds_found) < 2:
        return list(_OUTCOMES.values())

    unscored = {fields.FOUND: KeyLine(colour, "Of a kind that is not scored")}
    lines = []
    for outcome, line in (_OUTCOMES | unscored).items():
        by_kind = sorted(f"{kind} {count}" for (found, kind), count in counts.items() if found == outcome)
        lines.append(KeyLine(line.colour, f"{line.meaning} ({', '.join(by_kind) or 'none'})"))
    return lines


def _by_value(view: Any) -> bool:
    """Only then can the boxes of one field differ in colour. But maps would be opaque, and hide the photo."""
    has_maps = any(view.has_field(model.map) for model in lineup_of(view).current)
    return view.has_field(fields.DRAWN) and not has_maps


def _result_colours(view: Any, model: ModelFields, colour: str) -> dict[str, str]:
    """The colour of each text that the grid shows for a detector. If it is the only one, its errors stand out."""
    if view.has_field(model.map) or not view.has_field(model.result):
        return {}
    photos = fields.every_slice(view).exists(model.result)
    if len(lineup_of(view).current) > 1 or not view.has_field(model.missed):
        return {_matched_part(text): colour for text in photos.distinct(model.result)}

    columns = [model.result, model.scores["false_alarms"], model.scores["misses"]]
    red, others = {}, {}
    for text, false_alarms, misses in zip(*photos.values(columns), strict=True):
        if false_alarms:
            red[_matched_part(text)] = _RED
        else:
            others[_matched_part(text)] = _ORANGE if misses else _BLUE
    # The first match wins, and "found 1 of 2, 1 false" matches "found 1 of 2" too.
    return red | others


def _matched_part(text: str) -> str:
    """The App takes a text with commas for a list, and looks up the colours of its parts."""
    return text.rpartition(", ")[2]


def _model_colours(view: Any) -> list[tuple[ModelFields, str]]:
    return list(zip(lineup_of(view).all, cycle(_MODEL_COLOURS)))


def _one_colour(name: str, colour: str) -> dict[str, object]:
    """The same whether the App colours by field or by value."""
    return {
        "path": name,
        "fieldColor": colour,
        "colorByAttribute": fields.OUTCOME,
        "valueColors": _value_colours({_NO_VALUE: colour}),
        "maskTargetsColors": [{"intTarget": 255, "color": colour}],
    }


def _value_colours(colours: dict[str, str]) -> list[dict[str, str]]:
    return [{"value": value, "color": colour} for value, colour in colours.items()]
