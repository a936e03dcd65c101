"""`generate camdiff`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from camoflow.components.camdiff.generation import Generator, Job, Result, Side, generate, generation_key
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import (
    DIFFUSION_PRESETS,
    GENERATORS,
    DiffusionSettings,
    GenerationSettings,
    PasteSettings,
)
from camoflow.components.datasets.built import Outcome
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.support.resumable import Work
from camoflow.flows.execution.dask_cluster import spread
from camoflow.flows.execution.processes import on_cores
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.publishing import Published, publish, refuse_own_source
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.settings import build_settings
from camoflow.flows.steps.ingest import Source
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store

PURPOSES: dict[str, Side] = {"train": "train", "validation": "validation", "test": "test"}


@uses_store
def generate_camdiff(
    workspace: Workspace,
    /,
    data: Source,
    name: str,
    generator: str = "diffusion",
    objects: Source | None = None,
    purpose: str = "train",
    seed: int = 0,
    device: str = "auto",
    preset: str = "default",
    **settings: Any,
) -> Published:
    """Add salient objects to a camouflage dataset, leaving its labels true.

    A set made with `purpose="test"` gets cut-outs that no training set gets, and can never be trained on.
    `settings` are the fields of `DiffusionSettings` or `PasteSettings`, and override those of the `preset`.
    """
    check_name(name)
    if purpose not in PURPOSES:
        raise unknown("purpose", purpose, PURPOSES)
    chosen = generator_settings(generator, objects is not None, preset, **settings)
    store = workspace.store
    origin: dict[str, Any] = {"step": "generate camdiff", "generator": generator, "purpose": purpose, "seed": seed}
    cutouts = None if objects is None else open_data(workspace, objects).entry
    setup = partial(_generator, chosen, cutouts.reference if cutouts else None, device)
    drawer = setup(workspace)
    source = open_data(workspace, data)
    refuse_own_source(name, filter(None, (source.entry, cutouts)))
    origin |= {"objects": cutouts.reference} if cutouts else {}
    origin |= {"source": source.entry.reference, "settings": json.loads(json.dumps(asdict(chosen)))}
    key, work = generation_key(drawer, seed), partial(_work, setup)
    # Inpainting fills the device from one process.
    run = spread(workspace, on_cores(workspace, work) if cutouts else drawer.run, lambda: work, key, drawer.shard_size)
    store.blobs.prefetch(source.dataset.samples)
    built = generate(source.dataset, drawer, seed, PURPOSES[purpose], store.journal(key, Outcome), run)

    def check(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_generated

        return check_generated(dataset, source.dataset, store.blobs, chosen.min_acceptance)

    collect_reviews(workspace, start_database=False)
    return publish(store, name, built, origin, check)


def _generator(settings: GenerationSettings, objects: str | None, device: str, workspace: Workspace) -> Generator:
    store = workspace.store
    if isinstance(settings, DiffusionSettings):
        from camoflow.components.camdiff.diffusion import DiffusionGenerator
        from camoflow.components.devices import choose_device

        return DiffusionGenerator(settings, store.blobs, choose_device(device))
    assert isinstance(settings, PasteSettings) and objects is not None
    return PasteGenerator(settings, store.load(store.find(objects)), store.blobs)


def _work(setup: Callable[[Workspace], Generator], workspace: Workspace) -> Work[Job, Result]:
    return setup(workspace).run


def generator_settings(
    generator: str, has_objects: bool, preset: str = "default", **settings: Any
) -> GenerationSettings:
    if generator not in GENERATORS:
        raise unknown("generator", generator, GENERATORS)
    if generator == "paste" and not has_objects:
        raise CamoflowError("The paste generator needs `objects`: images with masks, to cut the objects from.")
    if generator != "paste" and has_objects:
        raise CamoflowError(f"`objects` is for the paste generator, but the generator is '{generator}'. Choose paste.")
    presets = DIFFUSION_PRESETS if generator == "diffusion" else {"default": {}}
    if preset not in presets:
        raise unknown(f"preset of {generator} called", str(preset), presets)
    return build_settings(
        GENERATORS[generator], presets[preset] | settings, generator, ("generator", "objects", "preset")
    )
