"""What a recipe holds: all that says what a flow does."""

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, Self

from camoflow.components.datasets.label_names import as_labels
from camoflow.components.errors import require, require_between, unknown
from camoflow.components.imaging.video import check_every
from camoflow.components.pseudo.settings import preset_named
from camoflow.flows.recipes.paths import Anchor
from camoflow.infra.store.datasets import check_name

TRAINING_SETS = ("original", "generated", "original+salient", "generated+salient")
Settings = dict[str, Any]
TrainingSource = Literal["pseudo", "labelled", "scenes"]
_OWN_DATASETS = ("train", "salient", "examples", "look", "labelled", "scenes", "pseudo", "reviewed")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    test: dict[str, str] = field(default_factory=dict)
    models: dict[str, Settings | None] = field(default_factory=dict)
    registered: tuple[str, ...] = ()  # finished models, each of which is scored as a row
    seeds: tuple[int, ...] = (0,)
    device: str = "auto"
    browse: bool = True
    workers: int = 1  # Dask workers for generation and prediction
    dask_address: str | None = None  # a scheduler of yours; without it, several workers start on this machine
    training_processes: int = 1
    notify: str | None = None  # a Prefect notification block, as type/name, for nights that fail

    def __post_init__(self) -> None:
        for name in (self.name, *self.test):
            check_name(name)
        for name in self.test:
            free = name.partition("-")[0] not in _OWN_DATASETS and not name.endswith("-generated")
            require(free, "test", name, "a name that the flow does not use for its own datasets")
        require_between(self, workers=(1, 10_000), training_processes=(1, 1024))
        distinct = bool(self.seeds) and min(self.seeds) >= 0 and len(set(self.seeds)) == len(self.seeds)
        require(distinct, "seeds", self.seeds, "one or more different numbers, from 0")

    def anchored(self, anchor: Anchor) -> Self:
        """With its paths made absolute."""
        models = {name: anchor.settings(settings or {}) for name, settings in self.models.items()}
        return replace(self, test=anchor.each(self.test), models=dict(models))


@dataclass(frozen=True, kw_only=True)
class CamdiffRecipe(Recipe):
    train: str | tuple[str, ...] = ()
    generate: Settings = field(default_factory=dict)
    salient_train: str | None = None
    salient_test: str | None = None
    training_sets: tuple[str, ...] = ()  # empty means every one that the data allows
    saved_maps: dict[str, dict[str, str]] = field(default_factory=dict)  # method → test set → folder
    inception: str | None = None  # the weights for the Inception Score, if it is wanted

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.train) or not self.chosen_models, "train", self.train or None, "data to train on")
        require(bool(self.test), "test", self.test, "at least one entry")
        for training_set in self.training_sets:
            if training_set not in TRAINING_SETS:
                raise unknown("training set", training_set, TRAINING_SETS)
            is_possible = bool(self.salient_train) or not training_set.endswith("+salient")
            require(is_possible, "salient_train", None, f"data for {training_set}")
        scored = {*self.test, *(f"{test}-generated" for test in self.test)}
        if self.salient_test:
            scored.add("salient")
        for test in chain.from_iterable(self.saved_maps.values()):
            if test not in scored:
                raise unknown("test set for saved_maps called", test, scored)

    @property
    def chosen_models(self) -> dict[str, Settings]:
        """Those to train. A recipe that names only finished models trains none."""
        models = self.models or ({} if self.registered else {"dinocod": None})
        return {architecture: settings or {} for architecture, settings in models.items()}

    @property
    def training_sources(self) -> dict[str, str]:
        sources = (self.train,) if isinstance(self.train, str) else self.train
        return {"train" if number == 1 else f"train-{number}": source for number, source in enumerate(sources, start=1)}

    @property
    def chosen_training_sets(self) -> tuple[str, ...]:
        possible = TRAINING_SETS if self.salient_train else ("original", "generated")
        return self.training_sets or possible

    def anchored(self, anchor: Anchor) -> Self:
        return replace(
            super().anchored(anchor),
            train=tuple(anchor.each(self.training_sources).values()),
            salient_train=self.salient_train and anchor.data(self.salient_train),
            salient_test=self.salient_test and anchor.data(self.salient_test),
            generate=anchor.settings(self.generate),
            saved_maps={method: anchor.each(folders) for method, folders in self.saved_maps.items()},
            inception=self.inception and anchor.weights(self.inception),
        )


@dataclass(frozen=True, kw_only=True)
class Counting:
    """The arguments of `count`, and the title of the page."""

    footage: str
    out: str
    line: str | tuple[float, ...] | None = None
    region: str | tuple[float, ...] | tuple[tuple[float, float], ...] | None = None
    threshold: float | dict[str, float] | None = None
    every: float | None = None
    cameras: str | None = None
    annotate: bool = False
    title: str | None = None

    def anchored(self, anchor: Anchor) -> Self:
        return replace(
            self,
            footage=anchor.local(self.footage),
            out=anchor.output(self.out),
            cameras=self.cameras and anchor.local(self.cameras),
        )


@dataclass(frozen=True, kw_only=True)
class CountRecipe(Recipe):
    model: str
    count: Counting

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("test", "models", "registered"):
            require(not getattr(self, setting), setting, getattr(self, setting), "none, as this job trains nothing")

    def anchored(self, anchor: Anchor) -> Self:
        return replace(super().anchored(anchor), model=anchor.model(self.model), count=self.count.anchored(anchor))


@dataclass(frozen=True)
class Trial:
    """One row of a discovery study: what it changes from the recipe."""

    model: str | None = None
    settings: Settings = field(default_factory=dict)
    preset: str | None = None
    pseudo: Settings = field(default_factory=dict)
    data: tuple[TrainingSource, ...] = ("pseudo",)

    def architecture(self, recipe: "DiscoveryRecipe") -> str:
        return self.model or preset_named(self.preset or recipe.preset).architecture

    def model_settings(self, recipe: "DiscoveryRecipe") -> Settings:
        return (recipe.models.get(self.architecture(recipe)) or {}) | self.settings


@dataclass(frozen=True, kw_only=True)
class DiscoveryRecipe(Recipe):
    examples: str
    scenes: str
    label: str | tuple[str, ...] | None = None  # several are kinds
    shots: int | None = None  # of each kind
    every: float | None = None  # seconds between the frames of videos among the scenes
    look_alikes: str | None = None
    labelled: str | None = None  # real images with right and complete boxes
    preset: str = "default"
    pseudo: Settings = field(default_factory=dict)
    comparisons: dict[str, dict[str, Trial]] = field(default_factory=dict)  # title → row → trial
    distil: bool | Settings = False  # true, or the settings of `distil`
    count: Counting | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        trials = [trial for rows in self.comparisons.values() for trial in rows.values()]
        for preset in {self.preset, *(trial.preset or self.preset for trial in trials)}:
            preset_named(preset)
        check_every(self.every)
        require(bool(self.test) or not self.comparisons, "test", self.test, "labelled images to compare on")
        require(all(self.comparisons.values()), "comparisons", list(self.comparisons), "at least one row in each")
        ends_in_a_survey = self.distil is not False or self.count is not None
        is_one_detector = not (self.comparisons and ends_in_a_survey)
        require(is_one_detector, "comparisons", list(self.comparisons), "none, as `distil` and `count` take one model")
        needs_labels = any("labelled" in trial.data for trial in trials)
        require(bool(self.labelled) or not needs_labels, "labelled", None, "data, as a comparison trains on it")

    @property
    def only_label(self) -> str | None:
        """Its label, if it gives just one. Otherwise a detector is scored and shown by its own."""
        labels = as_labels(self.label)
        return labels[0] if len(labels) == 1 else None

    @property
    def distil_settings(self) -> Settings:
        return self.distil if isinstance(self.distil, dict) else {}

    @property
    def plain_trial(self) -> Trial:
        """The preset's model, on all that there is."""
        return Trial(data=("pseudo", "labelled"))

    @property
    def chosen_comparisons(self) -> dict[str, dict[str, Trial]]:
        return self.comparisons or {"Was it found?": {self.plain_trial.architecture(self): self.plain_trial}}

    def anchored(self, anchor: Anchor) -> Self:
        def trial_in_folder(trial: Trial) -> Trial:
            return replace(trial, settings=anchor.settings(trial.settings), pseudo=anchor.settings(trial.pseudo))

        return replace(
            super().anchored(anchor),
            examples=anchor.data(self.examples),
            scenes=anchor.data(self.scenes),
            look_alikes=self.look_alikes and anchor.data(self.look_alikes),
            labelled=self.labelled and anchor.data(self.labelled),
            pseudo=anchor.settings(self.pseudo),
            distil=self.distil if isinstance(self.distil, bool) else anchor.settings(self.distil),
            count=self.count and self.count.anchored(anchor),
            comparisons={
                title: {row: trial_in_folder(t) for row, t in rows.items()} for title, rows in self.comparisons.items()
            },
        )


JOBS: dict[str, type[Recipe]] = {"camdiff": CamdiffRecipe, "discovery": DiscoveryRecipe, "count": CountRecipe}
