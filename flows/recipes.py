"""Recipes: one YAML file that says what a flow does."""

from dataclasses import dataclass, field, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Self

from camoflow.components.errors import CamoflowError, require, unknown
from camoflow.components.yaml_files import parse_yaml
from camoflow.flows.settings import build_settings
from camoflow.infra.store import check_name

MAX_RECIPE_BYTES = 100_000
TEMPLATES = ("camdiff",)
TRAINING_SETS = ("original", "generated", "generated+salient")
Settings = dict[str, Any]


@dataclass(frozen=True)
class CamdiffRecipe:
    name: str
    train: str | tuple[str, ...]
    test: dict[str, str]
    generate: Settings = field(default_factory=dict)
    salient_train: str | None = None
    salient_test: str | None = None
    models: dict[str, Settings | None] = field(default_factory=lambda: {"dinocod": None})
    training_sets: tuple[str, ...] = ()  # empty means every one that the data allows
    seeds: tuple[int, ...] = (0,)
    device: str = "auto"
    browse: bool = True

    def __post_init__(self) -> None:
        for name in (self.name, *self.test):
            check_name(name)
        for setting in ("train", "test", "models", "seeds"):
            require(bool(getattr(self, setting)), setting, getattr(self, setting), "at least one entry")
        for training_set in self.training_sets:
            if training_set not in TRAINING_SETS:
                raise unknown("training set", training_set, TRAINING_SETS)
        needs_salient = "generated+salient" in self.training_sets
        require(bool(self.salient_train) or not needs_salient, "salient_train", None, "data for generated+salient")
        for name in self.test:
            reserved = (
                name in ("train", "salient") or name.startswith(("train-", "salient-")) or name.endswith("-generated")
            )
            require(not reserved, "test", name, "a name that the flow does not use for its own datasets")

    @property
    def training_sources(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train

    @property
    def chosen_training_sets(self) -> tuple[str, ...]:
        return self.training_sets or TRAINING_SETS[: 3 if self.salient_train else 2]

    def anchored(self, folder: Path) -> Self:
        return replace(
            self,
            train=tuple(_anchor(source, folder) for source in self.training_sources),
            test={name: _anchor(source, folder) for name, source in self.test.items()},
            salient_train=self.salient_train and _anchor(self.salient_train, folder),
            salient_test=self.salient_test and _anchor(self.salient_test, folder),
            generate=_anchor_settings(self.generate, folder),
            models={name: _anchor_settings(settings or {}, folder) for name, settings in self.models.items()},
        )


Recipe = CamdiffRecipe
JOBS: dict[str, type[Recipe]] = {"camdiff": CamdiffRecipe}


def init(job: str, out: str | PathLike[str] | None = None) -> Path:
    """Write a commented recipe to `out`, by default `<job>.yaml`."""
    if job not in TEMPLATES:
        raise unknown("recipe template", job, TEMPLATES)
    file = Path(out or f"{job}.yaml")
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(files("camoflow.flows").joinpath("templates", f"{job}.yaml").read_bytes())
    return file


def read_recipe(path: str | PathLike[str]) -> Recipe:
    """Paths in a recipe are relative to its file."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise CamoflowError(f"There is no recipe '{file}'. `camoflow init camdiff` writes one.")
    if file.stat().st_size > MAX_RECIPE_BYTES:
        raise CamoflowError(f"'{file}' is larger than a recipe's limit of {MAX_RECIPE_BYTES:,} bytes.")
    values = parse_yaml(file.read_bytes(), str(file))
    if not isinstance(values, dict) or "job" not in values:
        raise CamoflowError(f"'{file}' does not say its job. Expected a line such as `job: camdiff`.")
    job = str(values.pop("job"))
    if job not in JOBS:
        raise unknown("job", job, JOBS)
    return build_settings(JOBS[job], values, f"the recipe '{file}'").anchored(file.resolve().parent)


def _anchor(source: str, folder: Path) -> str:
    """A folder beside the recipe becomes absolute. Anything else is a dataset's name or a hub id, and stays."""
    path = folder / Path(source.replace("\\", "/")).expanduser()
    return str(path.resolve()) if path.exists() else source


def _anchor_settings(settings: Settings, folder: Path) -> Settings:
    may_be_paths = ("objects", "inpainter", "gate", "backbone")
    return {k: _anchor(v, folder) if k in may_be_paths and isinstance(v, str) else v for k, v in settings.items()}
