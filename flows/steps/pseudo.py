"""`generate pseudo`."""

import logging
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from camoflow.components.datasets.images import encode_jpeg
from camoflow.components.datasets.reviews import is_rejected
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.datasets.shards import run_in_shards
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.files import write_whole
from camoflow.components.hashing import digest
from camoflow.components.pseudo import generation
from camoflow.components.pseudo.generation import Request, choose_scenes
from camoflow.components.pseudo.request import choose_label, draw_examples, examples_sheet
from camoflow.components.pseudo.settings import PRESETS, PseudoSettings
from camoflow.components.weights import locate_weights, weights_fingerprint
from camoflow.flows.settings import build_settings
from camoflow.flows.shards import Work, spread
from camoflow.flows.steps.ingest import Source, open_data
from camoflow.flows.steps.publishing import Published, publish, rejected
from camoflow.flows.steps.reviews import collect_reviews
from camoflow.infra.store import check_name
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)


@uses_store
def generate_pseudo(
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
    **settings: Any,
) -> Published:
    """Paste examples into unlabelled scenes, with exact boxes. `settings` are the fields of `PseudoSettings`.

    `examples` holds transparent PNGs, crops or photos of the object, or labelled boxes to draw `shots` from.
    Labels that lie beside the `scenes` are never read. `draw_seed` keeps the examples while `seed` varies.
    """
    check_name(name)
    draw_seed = seed if draw_seed is None else draw_seed
    chosen = pseudo_settings(preset, settings)
    workspace = Workspace.current()
    store = workspace.store
    weights = chosen.background_rule != "none" and weights_fingerprint(locate_weights(chosen.backbone, "backbone"))
    inputs = {"examples": open_data(examples), "scenes": open_data(scenes, format="images")}
    collect_reviews(start_database=False)
    gone = rejected(store)
    inputs = {
        part: replace(d, dataset=d.dataset.only(s for s in d.dataset.samples if not is_rejected(s, gone)))
        for part, d in inputs.items()
    }
    label = choose_label(inputs["examples"].dataset, label)
    unwanted: list[Sample] = []
    if look_alikes is not None:
        inputs["look_alikes"] = open_data(look_alikes)
        others = inputs["look_alikes"].dataset
        others = others.only(replace(s, boxes=tuple(b for b in s.boxes if b.label != label)) for s in others.samples)
        unwanted = draw_examples(others, None, None, draw_seed)
    if name in (data.entry.name for data in inputs.values()):
        raise CamoflowError(f"'{name}' is one of the datasets that this is made from. Give it a name of its own.")
    wanted = draw_examples(inputs["examples"].dataset, label, shots, draw_seed)
    asked = Request(label, tuple(wanted), tuple(unwanted), choose_scenes(inputs["scenes"].dataset, chosen.max_scenes))

    def prepare(todo: Any) -> list[Request]:
        return [generation.prepare(asked, chosen, store.blobs, choose_device(device), workspace.cache("features"))]

    key = digest("request", generation.ALGORITHM_VERSION, repr(asked), weights, chosen.segmenter, chosen.side)
    (request,), _ = run_in_shards({key: asked}, prepare, store.journal(key, Request), "Preparing the request")
    sheet = workspace.folder("reports", name) / "examples.jpg"
    write_whole(sheet, encode_jpeg(examples_sheet([*request.examples, *request.look_alikes], store.blobs)))
    log.info("Check that the examples were cut out well: %s", sheet)
    journal = store.journal(generation.generation_key(request, chosen, seed), Sample)
    setup = partial(_work, request, chosen)
    run = spread(setup(workspace), lambda: setup, digest(repr(request), asdict(chosen)), 256)
    built = generation.generate(request, chosen, store.blobs, seed, journal, run)

    def check(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_pseudo

        return check_pseudo(dataset, store.blobs)

    origin = {"step": "generate pseudo", "label": label, "seed": seed, "settings": asdict(chosen)}
    return publish(store, name, built, origin | {part: data.entry.reference for part, data in inputs.items()}, check)


def _work(request: Request, settings: PseudoSettings, workspace: Workspace) -> Work[generation.Job, Sample]:
    return generation.painter(request, settings, workspace.store.blobs)


def request_label(examples: Source, labelled: Source | None, label: str | None, name: str) -> str:
    """The label that was given, else the one that the request's boxes have, else the detector's name."""
    if (given := open_data(examples).dataset).labels:
        label = choose_label(given, label, name)
    if labelled is None:
        return label or name
    real = open_data(labelled).dataset
    if real.kind != "boxes":
        raise CamoflowError(f"'{labelled}' holds no boxes. Expected images with COCO, YOLO, DOTA or VOC labels.")
    return choose_label(real, label, name)


def pseudo_settings(preset: str, settings: dict[str, Any]) -> PseudoSettings:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    return build_settings(PseudoSettings, PRESETS[preset].pseudo | settings, "pseudo data")
