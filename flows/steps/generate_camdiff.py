"""`generate camdiff`."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

from camoflow.components.camdiff.generation import Generator, Job, Result, Side, generate, generation_key
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import DiffusionSettings, GenerationSettings, PasteSettings
from camoflow.components.datasets.built import Outcome
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import unknown
from camoflow.components.support.resumable import Work
from camoflow.flows.execution.workers import on_workers
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.publishing import Published, publish, refuse_own_source
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.component_settings import generator_settings
from camoflow.infra.store.datasets import DatasetVersion, check_name
from camoflow.infra.workspace import Workspace, uses_store

_PURPOSES: dict[str, Side] = {"train": "train", "validation": "validation", "test": "test"}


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

    Args:
        data: Images with masks of their hidden objects.
        name: What to call the result.
        generator: "diffusion" draws the objects, and "paste" cuts them from `objects`.
        objects: For "paste": images with masks.
        purpose: A set made for "test" gets cut-outs that no training set gets, and can never be trained on.
        seed: Seeds every random choice.
        device: Where "diffusion" runs.
        preset: "default", or "fast" for fewer steps of diffusion.
        settings: The fields of `DiffusionSettings` or `PasteSettings`. They override those of the preset.

    Returns:
        The stored version, with how many candidates were accepted among its counts.
    """
    check_name(name)
    if purpose not in _PURPOSES:
        raise unknown("purpose", purpose, _PURPOSES)
    chosen = generator_settings(generator, has_objects=objects is not None, preset=preset, **settings)
    store = workspace.store
    cutouts = None if objects is None else open_data(workspace, objects).entry
    # Before the data is opened, because missing weights must fail before anything is written.
    local_generator = _generator(chosen, cutouts, device, workspace)
    source = open_data(workspace, data)
    refuse_own_source(name, [source.entry, cutouts] if cutouts else [source.entry])

    key = generation_key(local_generator, seed)
    run = on_workers(
        workspace,
        partial(_work_of_generator, chosen, cutouts, device),
        cluster_key=key,
        shard_size=local_generator.shard_size,
        in_this_process=local_generator.run if generator == "diffusion" else None,
    )
    store.blobs.prefetch(source.dataset.samples)
    journal = store.journal(key, Outcome)
    built = generate(source.dataset, local_generator, seed=seed, purpose=_PURPOSES[purpose], journal=journal, run=run)

    def contract(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_generated

        return check_generated(dataset, source.dataset, store.blobs, chosen.min_acceptance)

    origin: dict[str, Any] = {"step": "generate camdiff", "generator": generator, "purpose": purpose, "seed": seed}
    if cutouts:
        origin["objects"] = cutouts.reference
    origin["source"] = source.entry.reference
    origin["settings"] = json.loads(json.dumps(asdict(chosen)))  # as it will be read back, with lists for tuples
    collect_reviews(workspace, start_database=False)
    return publish(store, name, built, origin, contract)


def _generator(
    settings: GenerationSettings, cutouts: DatasetVersion | None, device: str, workspace: Workspace
) -> Generator:
    store = workspace.store
    if isinstance(settings, DiffusionSettings):
        from camoflow.components.camdiff.diffusion import DiffusionGenerator
        from camoflow.components.devices import choose_device

        return DiffusionGenerator(settings, store.blobs, choose_device(device))
    assert isinstance(settings, PasteSettings) and cutouts is not None
    return PasteGenerator(settings, store.load(cutouts), store.blobs)


def _work_of_generator(
    settings: GenerationSettings, cutouts: DatasetVersion | None, device: str, workspace: Workspace
) -> Work[Job, Result]:
    return _generator(settings, cutouts, device, workspace).run
