"""What pseudo data is made of: examples that are cut out, and scenes whose real objects are marked."""

import logging
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import fspath
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.built import Built
from camoflow.components.datasets.label_names import Labels
from camoflow.components.datasets.reviews import rejected_identities, usable_part
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.nn.weights import locate_weights, pretrained_fingerprint
from camoflow.components.pseudo.cut_out_report import cut_out_findings, examples_sheet, require_enough_cut_outs
from camoflow.components.pseudo.drawn_examples import drawn_examples
from camoflow.components.pseudo.kinds import choose_labels, draw_each_kind, pictures_by_subfolder
from camoflow.components.pseudo.request import DEFAULT_LABEL, Materials, choose_scenes, draw_examples, needs_segmenter
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import remembered
from camoflow.components.support.source_code import modules_fingerprint
from camoflow.flows.inputs.data import Data, open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.publishing import Published, publish, rejected
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

EXAMPLES_SHEET = "examples.jpg"
_DRAWING_STEP = "draw"  # in the origin of a dataset of boxes that were drawn as examples


def open_inputs(
    workspace: Workspace, *, examples: Source, scenes: Source, look_alikes: Source | None, every: float | None
) -> dict[str, Data]:
    """A request's datasets, by the names of these arguments. Videos among the scenes give a frame `every` so often."""
    inputs = {"examples": open_data(workspace, examples), "scenes": open_data(workspace, scenes, "images", every)}
    if look_alikes is not None:
        inputs["look_alikes"] = open_data(workspace, look_alikes)
    return inputs


def publish_drawn_examples(
    workspace: Workspace, name: str, *, scenes: Source, every: float | None, fallback_label: str
) -> Published:
    """Store the boxes that people drew on `scenes` as the dataset `name`; see `drawn_examples`.

    Raises:
        CamoflowError: If there are none. It says how to draw them.
    """
    store = workspace.store
    reviews = all_reviews(store)
    photos = usable_part(open_data(workspace, scenes, "images", every).dataset, rejected_identities(reviews))
    dataset = drawn_examples(reviews, photos, fallback_label)
    if not dataset.samples:
        raise CamoflowError(
            f"There are no examples: --examples is not given, and no boxes are drawn on '{scenes}'. To draw some, run "
            f"`camoflow browse {shlex.quote(fspath(scenes))}`, open a photo and choose Annotate. Drag a box around "
            "about ten objects of each kind, and type the kind as each box's label."
        )
    from camoflow.data_contracts.contracts import check_ingested

    counts = Counter(box.label for photo in dataset.samples for box in photo.boxes)
    in_words = ", ".join(f"{count} {label}" for label, count in sorted(counts.items()))
    log.info("The examples are the boxes drawn on the scenes: %s.", in_words)
    built = Built(dataset=dataset, findings=(), reused=len(dataset.samples), counts={"boxes": counts.total()})
    return publish(store, name, built, {"step": _DRAWING_STEP}, partial(check_ingested, blobs=store.blobs))


def choose_materials(
    workspace: Workspace,
    inputs: Mapping[str, Data],
    *,
    label: Labels,
    shots: int | None,
    max_scenes: int,
    seed: int,
) -> Materials:
    """From what `open_inputs` gave, draw `shots` examples of each kind by `seed`, and up to `max_scenes` scenes.

    What people rejected is left out.
    """
    gone = rejected(workspace.store)
    examples = usable_part(inputs["examples"].dataset, gone)
    are_all_meant = inputs["examples"].entry.origin["step"] == _DRAWING_STEP
    labels = choose_labels(examples, label)
    kinds = labels if len(labels) > 1 else ()
    if kinds:
        wanted = draw_each_kind(examples, kinds, shots, seed, are_all_meant=are_all_meant)
    else:
        wanted = draw_examples(examples, labels[0], shots, seed, are_all_meant=are_all_meant)
        _mention_merged_subfolders(examples, labels[0])
    unwanted = []
    if "look_alikes" in inputs:
        unwanted = _draw_look_alikes(usable_part(inputs["look_alikes"].dataset, gone), labels, seed)
    return Materials(
        label=DEFAULT_LABEL if kinds else labels[0],
        kinds=kinds,
        examples=tuple(wanted),
        look_alikes=tuple(unwanted),
        scenes=choose_scenes(usable_part(inputs["scenes"].dataset, gone), max_scenes, wanted),
    )


def cut_out_materials(
    workspace: Workspace, materials: Materials, settings: PseudoSettings, device: str, dataset: str
) -> Materials:
    """Cut the examples out, and write the `examples_sheet_file` of `dataset`. The masks are kept for later runs.

    Raises:
        CamoflowError: If too few examples of a kind could be cut out.
    """
    store = workspace.store
    without_scenes = replace(materials, scenes=())  # so that a survey can grow at no cost here

    def run_segmenter() -> Materials:
        from camoflow.components.devices import choose_device
        from camoflow.components.pseudo.preparation import cut_out_examples

        return cut_out_examples(without_scenes, settings, store.blobs, choose_device(device))

    key = cutting_key(without_scenes, settings, store.blobs)
    cut_out = remembered(store.journal(key, Materials), key, run_segmenter)
    sheet_file = examples_sheet_file(workspace, dataset)
    write_whole(sheet_file, encode_jpeg(examples_sheet(cut_out, store.blobs)))
    log.info("Check that the examples were cut out well: %s", sheet_file)
    require_enough_cut_outs(cut_out)
    # Now, and not only in the summary, so that the user need not wait for training to mend them.
    for finding in cut_out_findings(cut_out):
        log.warning("The example '%s' failed: %s.", finding.file, finding.detail)
    return replace(cut_out, scenes=materials.scenes)


def search_materials(workspace: Workspace, materials: Materials, settings: PseudoSettings, device: str) -> Materials:
    """Mark where the scenes may hold real objects like the cut-outs. The masks are kept for later runs."""
    if settings.background_rule == "none":
        return materials
    store = workspace.store

    def run_backbone() -> Materials:
        from camoflow.components.devices import choose_device
        from camoflow.components.pseudo.preparation import search_scenes

        return search_scenes(materials, settings, store.blobs, choose_device(device), workspace.cache("features"))

    backbone = pretrained_fingerprint(locate_weights(settings.backbone, "backbone"))
    key = digest("search", _preparation_code(), repr(materials), backbone, settings.side)
    return remembered(store.journal(key, Materials), key, run_backbone)


def cutting_key(materials: Materials, settings: PseudoSettings, blobs: Blobs) -> str:
    """A segmenter that these materials do not need is not part of their key, and is not fetched."""
    segmenter = None
    if needs_segmenter(materials, blobs):
        segmenter = pretrained_fingerprint(locate_weights(settings.segmenter, "segmenter"))
    return digest("cut out", _preparation_code(), repr(materials), segmenter)


def examples_sheet_file(workspace: Workspace, dataset: str) -> Path:
    """The picture that shows how the examples of a pseudo dataset were cut out."""
    return workspace.folder("reports", dataset) / EXAMPLES_SHEET


def _preparation_code() -> str:
    # By name, because importing it would load torch.
    return modules_fingerprint(["camoflow.components.pseudo.preparation"], packages=["camoflow"])


def _mention_merged_subfolders(examples: Dataset, label: str) -> None:
    """Someone who writes `--label can` over bottle/ and can/ may mean only the cans."""
    pictures = pictures_by_subfolder(examples)
    if examples.kind != "boxes" and len(pictures) > 1:
        subfolders = ", ".join(f"{subfolder}/" for subfolder in sorted(pictures) if subfolder)
        log.info("All examples count as one kind, '%s', including those in %s.", label, subfolders)


def _draw_look_alikes(look_alikes: Dataset, wanted_labels: Sequence[str], seed: int) -> list[Sample]:
    if not look_alikes.samples:
        return []
    without_the_wanted = [
        replace(sample, boxes=tuple(box for box in sample.boxes if box.label not in wanted_labels))
        for sample in look_alikes.samples
    ]
    return draw_examples(look_alikes.only(without_the_wanted), None, None, seed)
