"""The commands that store, make and show datasets."""

from typing import Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import report
from camoflow.flows.cli.output import say
from camoflow.flows.cli.summaries.data import show_datasets, show_exported, show_published

_HEADING = "Data"
commands = Typer()
command = commands.command(rich_help_panel=_HEADING)
generate = Typer(help="Make training data.", no_args_is_help=True)
commands.add_typer(generate, name="generate", rich_help_panel=_HEADING)


@command
def ingest(
    path: Annotated[str, Argument(help="A folder or s3:// prefix of images, with or without labels; or a video.")],
    name: options.Name,
    format: Annotated[
        str, Option(help="auto, images, masks, coco, yolo, dota, voc, cvat, labelme, labelstudio or csv.")
    ] = "auto",
    split: Annotated[str | None, Option(help="Take only this split: train, validation or test.")] = None,
    keep_non_camouflaged: Annotated[
        bool, Option("--keep-non-camouflaged", help="Keep COD10K's NonCAM images.")
    ] = False,
    every: options.Every = None,
    unlabelled: Annotated[str | None, Option(help="What images with no box labels are: background or skip.")] = None,
    trust: Annotated[bool, Option("--trust", help="Publish data that looks implausible.")] = False,
    json: options.Json = False,
) -> None:
    """Recognise a folder's layout, check it, and store a version."""
    report(
        json,
        lambda: camoflow.ingest(
            path,
            name,
            format=format,
            split=split,
            keep_non_camouflaged=keep_non_camouflaged,
            every=every,
            unlabelled=unlabelled,
            trust=trust,
        ),
        show_published,
    )


@command
def datasets(data: Annotated[str | None, Argument()] = None, json: options.Json = False) -> None:
    """List the datasets, or one dataset's versions, origin and findings."""
    report(
        json,
        lambda: {"datasets": camoflow.datasets(data)},
        lambda result: show_datasets(result["datasets"], data is not None),
    )


@generate.command()
def camdiff(
    data: options.Data,
    name: options.Name,
    generator: Annotated[str, Option(help="diffusion, or paste where there is no GPU.")] = "diffusion",
    objects: Annotated[str | None, Option(metavar="DATA", help="For paste: images with masks to cut from.")] = None,
    variants: Annotated[int | None, Option(help="Generated versions of each image; 1 by default.")] = None,
    purpose: Annotated[str, Option("--for", help="train or test. The two never share a cut-out.")] = "train",
    preset: Annotated[str, Option(help="default, or for diffusion fast: fewer steps, and other pictures.")] = "default",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Add salient objects to camouflage images, leaving their labels true."""
    settings = options.settings_from(pairs, variants=variants)
    settings |= {"generator": generator, "objects": objects, "purpose": purpose, "preset": preset}
    report(
        json,
        lambda: camoflow.generate_camdiff(data, name, seed=seed, device=device, **settings),
        show_published,
    )


@generate.command()
def pseudo(
    examples: options.Examples,
    scenes: options.Scenes,
    name: options.Name,
    label: options.Labels = None,
    shots: options.Shots = None,
    look_alikes: options.LookAlikes = None,
    every: options.Every = None,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Paste a few examples into unlabelled scenes, with exact boxes."""
    settings = options.settings_from(
        pairs, backbone=backbone, label=label, shots=shots, look_alikes=look_alikes, every=every
    )
    report(
        json,
        lambda: camoflow.generate_pseudo(examples, scenes, name, preset=preset, seed=seed, device=device, **settings),
        show_published,
    )


@command
def export(
    data: options.Data,
    out: options.Out,
    format: Annotated[str | None, Option(help="masks, coco or yolo; by default what suits the data.")] = None,
    json: options.Json = False,
) -> None:
    """Write a dataset as whole files."""
    report(json, lambda: camoflow.export(data, out, format), show_exported)


@command
def browse(
    data: options.Data,
    model: Annotated[list[str] | None, Option(metavar="MODEL...", help="Show these models' predictions too.")] = None,
    label: options.Label = None,
    serve: Annotated[bool, Option(help="Run the App until Ctrl-C.")] = True,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Look at samples in FiftyOne."""
    report(
        json,
        lambda: camoflow.browse(data, models=model or (), label=label, serve=serve, device=device),
        lambda result: say(f"FiftyOne has {result.samples} samples as '{result.dataset}'."),
    )
