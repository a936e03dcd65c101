"""`generate pseudo`."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from camoflow.components.datasets.label_names import Labels
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.nn.weights import locate_weights
from camoflow.components.pseudo import generation
from camoflow.components.pseudo.cut_out_report import cut_out_findings
from camoflow.components.pseudo.request import Materials
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import begin_stage
from camoflow.components.support.resumable import Work
from camoflow.flows.execution.discovery_stages import DiscoveryStage
from camoflow.flows.execution.workers import on_workers
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.materials import choose_materials, cut_out_materials, open_inputs, search_materials
from camoflow.flows.inputs.publishing import Published, publish, refuse_own_source
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.component_settings import pseudo_settings
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store


@uses_store
def generate_pseudo(
    workspace: Workspace,
    /,
    examples: Source,
    scenes: Source,
    name: str,
    label: Labels = None,
    shots: int | None = None,
    look_alikes: Source | None = None,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    draw_seed: int | None = None,
    every: float | None = None,
    **settings: Any,
) -> Published:
    """Paste examples into unlabelled scenes, and store the result with its exact boxes.

    Args:
        examples: Transparent PNGs, crops or photos of the object; or images with boxes to draw examples from.
        scenes: Photos or videos of the site. Labels that lie beside them are never read.
        name: What to call the dataset.
        label: What to call the object, or which class of the examples' boxes is meant. A list names several kinds.
            Without it, each subfolder of the examples is a kind.
        shots: How many examples to draw of each kind.
        look_alikes: Examples of what should not be found.
        preset: "default", or "paper" for the paper's recipe.
        seed: Seeds every random choice.
        device: Where the examples are cut out and the scenes searched.
        draw_seed: Seeds the choice of examples alone, so that they stay while `seed` varies.
        every: The seconds between a video's frames, by default 1.
        settings: The fields of `PseudoSettings`.

    Returns:
        The stored version.
    """
    check_name(name)
    chosen = pseudo_settings(preset, settings)
    if chosen.background_rule != "none":
        locate_weights(chosen.backbone, "backbone")  # missing weights must fail before anything is written
    store = workspace.store
    inputs = open_inputs(workspace, examples=examples, scenes=scenes, look_alikes=look_alikes, every=every)
    refuse_own_source(name, [data.entry for data in inputs.values()])
    collect_reviews(workspace, start_database=False)

    materials = choose_materials(
        workspace,
        inputs,
        label=label,
        shots=shots,
        max_scenes=chosen.max_scenes,
        seed=seed if draw_seed is None else draw_seed,
    )
    begin_stage(DiscoveryStage.CUTTING)
    materials = cut_out_materials(workspace, materials, chosen, device, dataset=name)
    begin_stage(DiscoveryStage.SEARCHING)
    materials = search_materials(workspace, materials, chosen, device)

    begin_stage(DiscoveryStage.PASTING)
    setup = partial(_painter, materials, chosen)
    run = on_workers(workspace, setup, cluster_key=digest(repr(materials), asdict(chosen)))
    journal = store.journal(generation.generation_key(materials, chosen, seed), Sample)
    built = generation.generate(materials, chosen, store.blobs, seed=seed, journal=journal, run=run)
    built = replace(built, findings=(*cut_out_findings(materials), *built.findings))

    def contract(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_pseudo

        return check_pseudo(dataset, store.blobs)

    origin = {"step": "generate pseudo", "label": materials.label, "seed": seed, "settings": asdict(chosen)}
    if materials.kinds:
        origin["kinds"] = list(materials.kinds)
    origin |= {role: data.entry.reference for role, data in inputs.items()}
    return publish(store, name, built, origin, contract)


def _painter(materials: Materials, settings: PseudoSettings, workspace: Workspace) -> Work[generation.Job, Sample]:
    return generation.painter(materials, settings, workspace.store.blobs)
