"""Users' settings, from a recipe or the command line, to a component's typed settings."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from camoflow.components.errors import CamoflowError, unknown


def build_settings[Settings](
    settings_type: type[Settings], values: Mapping[str, Any], owner: str, nearby: Iterable[str] = ()
) -> Settings:
    """`nearby` names the other keys that may stand beside these settings, for suggesting one."""
    _refuse_unknown_keys(settings_type, values, owner, nearby)
    try:
        # A dataclass takes no configuration itself, but obeys that of a list around it.
        adapter = TypeAdapter[list[Settings]](list[settings_type], config={"coerce_numbers_to_str": True})  # type: ignore[valid-type]
        return adapter.validate_python([dict(values)])[0]
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"][1:]))
        if problem["type"] == "missing":
            raise CamoflowError(f"The setting '{where}' of {owner} is missing.") from error
        raise CamoflowError(
            f"The setting '{where}' of {owner} is {problem['input']!r:.80}. {problem['msg']}."
        ) from error


def _refuse_unknown_keys(expected: Any, values: object, owner: str, nearby: Iterable[str] = ()) -> None:
    """pydantic would drop them silently, or refuse them without saying what was meant."""
    if isinstance(values, Mapping) and is_dataclass(expected):
        known, hints = [field.name for field in fields(expected)], get_type_hints(expected)
        for name, value in values.items():
            if name not in known:
                raise unknown(f"setting of {owner} called", str(name), [*known, *nearby])
            _refuse_unknown_keys(hints[name], value, owner)
    elif get_origin(expected) is UnionType:
        for alternative in get_args(expected):
            _refuse_unknown_keys(alternative, values, owner)
    elif isinstance(values, Mapping) and get_origin(expected) is dict:
        for value in values.values():
            _refuse_unknown_keys(get_args(expected)[1], value, owner)
