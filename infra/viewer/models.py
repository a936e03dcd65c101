"""Which models a view holds, and what their fields are called."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from camoflow.components.support.hashing import digest
from camoflow.infra.viewer.fields import MODEL_PREFIX, ModelFields

_MODELS = "camoflow_models"  # in a view's info
_EARLIER_MODELS_KEPT = 4  # so that a tab that was open during a night still has its fields
_LONGEST_NAME = 19  # what fits the App's sidebar


@dataclass(frozen=True, kw_only=True)
class Lineup:
    current: list[ModelFields]  # switched on in the App
    earlier: list[ModelFields]  # switched off; the latest first

    @property
    def all(self) -> list[ModelFields]:
        return [*self.current, *self.earlier]

    def save_in(self, view: Any) -> None:
        view.info[_MODELS] = asdict(self)
        view.save()


def has_lineup(view: Any) -> bool:
    return _MODELS in view.info


def lineup_of(view: Any) -> Lineup:
    if has_lineup(view):
        saved = view.info[_MODELS]
        current = [ModelFields(**model) for model in saved["current"]]
        return Lineup(current=current, earlier=[ModelFields(**model) for model in saved["earlier"]])
    # 0.2.0 left only the fields, and every model had one for its boxes.
    matches = [re.fullmatch(f"{MODEL_PREFIX}(.+)_objects", name) for name in view.get_field_schema()]
    return Lineup(
        current=[ModelFields(reference=match[1], short_name=match[1]) for match in matches if match], earlier=[]
    )


def next_lineup(before: Lineup, references: Sequence[str], in_use: str) -> Lineup:
    """The models of a view that is to show `references`. Without any, it keeps those that it has.

    Args:
        before: the models that it has now.
        references: the models to show.
        in_use: the text of people's saved views and schemas. A model that they mention keeps its fields.
    """
    if not references:
        return before

    def is_mentioned(model: ModelFields) -> bool:
        return any(re.search(rf"\b{name}\b", in_use) for name in model.all)

    known = {model.reference: model for model in before.all}
    current: list[ModelFields] = []
    for reference in references:
        model = known.pop(reference, None)
        from_release = known.pop(_as_field_name(reference), None)
        if from_release and is_mentioned(from_release):
            model = ModelFields(reference=reference, short_name=from_release.short_name)
        if model is None:
            taken = {other.short_name for other in (*before.all, *current) if other != from_release}
            model = ModelFields(reference=reference, short_name=_short_name(reference, references, taken))
        current.append(model)
    others = enumerate(known.values())
    earlier = [model for age, model in others if age < _EARLIER_MODELS_KEPT or is_mentioned(model)]
    return Lineup(current=current, earlier=earlier)


def _short_name(reference: str, references: Sequence[str], taken: set[str]) -> str:
    """The sidebar cuts off the end of a long name, so it loses its first words: those shared, and any too many."""
    all_words = [_as_field_name(other).split("_") for other in references]
    words = _as_field_name(reference).split("_")
    for position, word in enumerate(words[:-2]):  # the last word and the version always stay
        is_shared = len(references) > 1 and all(other[position : position + 1] == [word] for other in all_words)
        if not is_shared and len("_".join(words)) <= _LONGEST_NAME:
            break
        words = words[1:]
    for name in ("_".join(words), _as_field_name(reference)):
        if name not in taken:
            return name
    return f"{_as_field_name(reference)}_{digest(reference)[:4]}"  # as for site-a beside site_a


def _as_field_name(reference: str) -> str:
    return re.sub(r"\W", "_", reference)
