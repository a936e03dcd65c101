"""Users' settings, from a recipe or the command line, to a component's typed settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from camoflow.components.errors import CamoflowError, unknown

Settings = TypeVar("Settings")


def build_settings(settings_type: type[Settings], values: Mapping[str, Any], owner: str) -> Settings:
    known = [field.name for field in fields(settings_type)]  # type: ignore[arg-type]
    for name in values:
        if name not in known:
            raise unknown(f"setting of {owner} called", str(name), known)
    try:
        return TypeAdapter(settings_type).validate_python(dict(values))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            raise CamoflowError(f"The setting '{where}' of {owner} is missing.") from error
        raise CamoflowError(f"The setting '{where}' of {owner} is {problem['input']!r}. {problem['msg']}.") from error
