"""`init`."""

from importlib.resources import files
from os import PathLike
from pathlib import Path

from camoflow.components.errors import CamoflowError, unknown

TEMPLATES = ("camdiff", "camdiff-study", "count", "discovery", "discovery-study")


def init(template: str, out: str | PathLike[str] | None = None) -> Path:
    """Write a commented recipe to `out`, by default `<template>.yaml`."""
    if template not in TEMPLATES:
        raise unknown("recipe template", template, TEMPLATES)
    file = Path(out or f"{template}.yaml")
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(files("camoflow.flows.recipes").joinpath("templates", f"{template}.yaml").read_bytes())
    return file
