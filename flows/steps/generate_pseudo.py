"""`generate pseudo`."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.reviews import usable_part
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.nn.weights import locate_weights, pretrained_fingerprint
from camoflow.components.pseudo import generation
from camoflow.components.pseudo.request import (
    Request,
    choose_label,
    choose_scenes,
    draw_examples,
    examples_sheet,
    needs_segmenter,
)
from camoflow.components.pseudo.settings import PseudoSettings, preset_named
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import Work, remembered
from camoflow.components.support.source_code import modules_fingerprint
from camoflow.flows.execution.dask_cluster import spread
from camoflow.flows.execution.processes import on_cores
from camoflow.flows.inputs.data import Data, open_data
from camoflow.flows.inputs.publishing import Published, publish, refuse_own_source, rejected
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.settings import build_settings
from camoflow.flows.steps.ingest import Source
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)

SHEET = "examples.jpg"


@uses_store
def generate_pseudo(
    workspace: Workspace,
    /,
    examples: Source,
    scenes: Source,
    name: str,
    label: str | None = None,
    shots: int | None = None,
    look_alikes: Source | None = None,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    draw_seed: int | None = None,
    every: float | None = None,
    **settings: Any,
) -> Published:
    """Paste examples into unlabelled scenes, with exact boxes. `settings` are the fields of `PseudoSettings`.

    `examples` holds transparent PNGs, crops or photos of the object, or labelled boxes to draw `shots` from.
    Labels that lie beside the `scenes` are never read. Videos among them give a frame `every` so many seconds.
    `draw_seed` keeps the examples while `seed` varies.
    """
    check_name(name)
    chosen = pseudo_settings(preset, settings)
    store = workspace.store
    if chosen.background_rule != "none":
        locate_weights(chosen.backbone, "backbone")  # missing weights must fail before anything is written
    inputs = {"examples": open_data(workspace, examples), "scenes": open_data(workspace, scenes, "images", every)}
    inputs |= {} if look_alikes is None else {"look_alikes": open_data(workspace, look_alikes)}
    refuse_own_source(name, [data.entry for data in inputs.values()])
    collect_reviews(workspace, start_database=False)
    asked = _request(workspace, inputs, label, shots, seed if draw_seed is None else draw_seed, chosen)
    key = _preparation_key(asked, chosen, store.blobs)
    request = remembered(store.journal(key, Request), key, lambda: _prepared(workspace, asked, chosen, device))
    write_whole(
        sheet_file(workspace, name), encode_jpeg(examples_sheet([*request.examples, *request.look_alikes], store.blobs))
    )
    log.info("Check that the examples were cut out well: %s", sheet_file(workspace, name))

    setup = partial(_painter, request, chosen)
    run = spread(workspace, on_cores(workspace, setup), lambda: setup, digest(repr(request), asdict(chosen)), 256)
    journal = store.journal(generation.generation_key(request, chosen, seed), Sample)
    built = generation.generate(request, chosen, store.blobs, seed, journal, run)

    def check(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_pseudo

        return check_pseudo(dataset, store.blobs)

    origin = {"step": "generate pseudo", "label": request.label, "seed": seed, "settings": asdict(chosen)}
    return publish(store, name, built, origin | {part: data.entry.reference for part, data in inputs.items()}, check)


def sheet_file(workspace: Workspace, name: str) -> Path:
    """Where `generate_pseudo` shows how the examples were cut out."""
    return workspace.folder("reports", name) / SHEET


def _request(
    workspace: Workspace,
    inputs: Mapping[str, Data],
    label: str | None,
    shots: int | None,
    seed: int,
    settings: PseudoSettings,
) -> Request:
    gone = rejected(workspace.store)
    usable = {part: usable_part(data.dataset, gone) for part, data in inputs.items()}
    label = choose_label(usable["examples"], label)
    unwanted: list[Sample] = []
    if (others := usable.get("look_alikes")) and others.samples:
        others = others.only(replace(s, boxes=tuple(b for b in s.boxes if b.label != label)) for s in others.samples)
        unwanted = draw_examples(others, None, None, seed)
    wanted = draw_examples(usable["examples"], label, shots, seed)
    return Request(label, tuple(wanted), tuple(unwanted), choose_scenes(usable["scenes"], settings.max_scenes))


def _preparation_key(request: Request, settings: PseudoSettings, blobs: Blobs) -> str:
    """A network that this request does not need is not part of its key, and is not fetched."""
    is_needed = {"backbone": settings.background_rule != "none", "segmenter": needs_segmenter(request, blobs)}
    networks = {
        setting: pretrained_fingerprint(locate_weights(getattr(settings, setting), setting))
        for setting, needed in is_needed.items()
        if needed
    }
    # By name, because importing it would load torch.
    code = modules_fingerprint(["camoflow.components.pseudo.preparation"], packages=["camoflow"])
    return digest("request", code, repr(request), networks, settings.side)


def _prepared(workspace: Workspace, request: Request, settings: PseudoSettings, device: str) -> Request:
    from camoflow.components.devices import choose_device
    from camoflow.components.pseudo.preparation import prepare

    return prepare(request, settings, workspace.store.blobs, choose_device(device), workspace.cache("features"))


def _painter(request: Request, settings: PseudoSettings, workspace: Workspace) -> Work[generation.Job, Sample]:
    return generation.painter(request, settings, workspace.store.blobs)


def request_label(workspace: Workspace, examples: Source, labelled: Source | None, label: str | None, name: str) -> str:
    """The label that was given, else the one that the request's boxes have, else the detector's name."""
    if (given := open_data(workspace, examples).dataset).labels:
        label = choose_label(given, label, name)
    if labelled is None:
        return label or name
    real = open_data(workspace, labelled).dataset
    if real.kind != "boxes":
        raise CamoflowError(f"'{labelled}' holds no boxes. Expected images with COCO, YOLO, DOTA or VOC labels.")
    return choose_label(real, label, name)


def pseudo_settings(preset: str, settings: dict[str, Any]) -> PseudoSettings:
    return build_settings(PseudoSettings, preset_named(preset).pseudo | settings, "pseudo data")
