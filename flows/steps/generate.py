"""`generate camdiff`."""

import json
from dataclasses import asdict
from typing import Any

from camoflow.components.camdiff.generation import Generator, generate, generation_key
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import GENERATORS, DiffusionSettings, GenerationSettings, PasteSettings
from camoflow.components.datasets.shards import Outcome
from camoflow.components.errors import CamoflowError, unknown
from camoflow.flows.settings import build_settings
from camoflow.flows.steps.ingest import Source, open_data
from camoflow.flows.steps.publishing import Published, publish
from camoflow.infra.store import check_name
from camoflow.infra.workspace import Workspace

PURPOSES = ("train", "test")


def generate_camdiff(
    data: Source,
    name: str,
    generator: str = "diffusion",
    objects: Source | None = None,
    purpose: str = "train",
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Published:
    """Add salient objects to a camouflage dataset, leaving its labels true.

    A set made with `purpose="test"` gets cut-outs that no training set gets, and can never be trained on.
    `settings` are the fields of `DiffusionSettings` or `PasteSettings`.
    """
    check_name(name)
    if purpose not in PURPOSES:
        raise unknown("purpose", purpose, PURPOSES)
    chosen = generator_settings(generator, objects is not None, settings)
    store = Workspace.current().store
    origin: dict[str, Any] = {"step": "generate camdiff", "generator": generator, "purpose": purpose, "seed": seed}
    drawer: Generator
    if isinstance(chosen, DiffusionSettings):
        from camoflow.components.camdiff.diffusion import DiffusionGenerator
        from camoflow.components.devices import choose_device

        drawer = DiffusionGenerator(chosen, store.blobs, choose_device(device))
    else:
        assert isinstance(chosen, PasteSettings) and objects is not None
        cutouts = open_data(objects)
        origin["objects"] = cutouts.entry.reference
        drawer = PasteGenerator(chosen, cutouts.dataset, store.blobs)
    source = open_data(data)
    if name == source.entry.name:
        raise CamoflowError(f"'{name}' is the dataset that is generated from. Give the result a name of its own.")
    origin |= {"source": source.entry.reference, "settings": json.loads(json.dumps(asdict(chosen)))}
    built = generate(
        source.dataset, drawer, seed, purpose == "test", store.journal(generation_key(drawer, seed), Outcome)
    )

    def check() -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_generated

        return check_generated(built.dataset, source.dataset, store.blobs, chosen.min_acceptance)

    return publish(store, name, built, origin, check)


def generator_settings(generator: str, has_objects: bool, settings: dict[str, Any]) -> GenerationSettings:
    if generator not in GENERATORS:
        raise unknown("generator", generator, GENERATORS)
    if generator == "paste" and not has_objects:
        raise CamoflowError("The paste generator needs `objects`: images with masks, to cut the objects from.")
    if generator != "paste" and has_objects:
        raise CamoflowError(f"`objects` is for the paste generator, but the generator is '{generator}'. Choose paste.")
    return build_settings(GENERATORS[generator], settings, generator)
