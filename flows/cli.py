"""The command line. Each command is a thin call to a function of the `camoflow` package."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, TypeVar

from typer import Argument, Option, Typer

import camoflow
from camoflow.components.errors import CamoflowError
from camoflow.flows import display
from camoflow.flows import options as o

Result = TypeVar("Result")

app = Typer(
    help="Make the training data you cannot afford to collect, train on it, and see whether it helped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
generate = Typer(help="Make training data.", no_args_is_help=True)


def report(as_json: bool, work: Callable[[], Result], show: Callable[[Result], None]) -> None:
    # Standard output belongs to the result, whatever the libraries print.
    with redirect_stdout(sys.stderr):
        result = work()
    if as_json:
        print(display.as_json(result))
    else:
        show(result)


@app.command()
def demo(seed: o.Seed = 0, device: o.Device = "auto", backbone: o.Backbone = None, json: o.Json = False) -> None:
    """Run the whole chain in minutes, on images that it draws itself."""
    report(json, lambda: camoflow.demo(seed, device, **o.settings_from(None, backbone=backbone)), display.show_study)


@app.command()
def ingest(
    path: Annotated[str, Argument(help="A folder of images, with or without labels.")],
    name: o.Name,
    format: Annotated[str, Option(help="auto, masks or images.")] = "auto",
    split: Annotated[str | None, Option(help="Take only this split: train, validation or test.")] = None,
    keep_non_camouflaged: Annotated[
        bool, Option("--keep-non-camouflaged", help="Keep COD10K's NonCAM images.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Recognise a folder's layout, check it, and store a version."""
    report(json, lambda: camoflow.ingest(path, name, format, split, keep_non_camouflaged), display.show_published)


@app.command()
def datasets(data: Annotated[str | None, Argument()] = None, json: o.Json = False) -> None:
    """List the datasets, or one dataset's versions, origin and findings."""
    report(
        json,
        lambda: {"datasets": camoflow.datasets(data)},
        lambda result: display.show_datasets(result["datasets"], data is not None),
    )


@app.command()
def models(json: o.Json = False) -> None:
    """List the architectures and the registered models."""
    report(json, camoflow.models, display.show_catalogue)


app.add_typer(generate, name="generate")


@generate.command()
def camdiff(
    data: o.Data,
    name: o.Name,
    generator: Annotated[str, Option(help="diffusion, or paste where there is no GPU.")] = "diffusion",
    objects: Annotated[str | None, Option(metavar="DATA", help="For paste: images with masks to cut from.")] = None,
    variants: Annotated[int | None, Option(help="Generated versions of each image; 1 by default.")] = None,
    purpose: Annotated[str, Option("--for", help="train or test. The two never share a cut-out.")] = "train",
    seed: o.Seed = 0,
    device: o.Device = "auto",
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Add salient objects to camouflage images, leaving their labels true."""
    settings = o.settings_from(pairs, variants=variants)
    report(
        json,
        lambda: camoflow.generate_camdiff(data, name, generator, objects, purpose, seed, device, **settings),
        display.show_published,
    )


@app.command()
def train(
    architecture: Annotated[str, Argument(metavar="ARCH", help="See `camoflow models`.")],
    data: o.SeveralData,
    name: o.Name,
    salient: o.Salient = None,
    epochs: Annotated[int | None, Option(help="By default the architecture's own.")] = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Train a model, log the run to MLflow and register the result."""
    settings = o.settings_from(pairs, epochs=epochs, backbone=backbone)
    report(
        json, lambda: camoflow.train(architecture, data, name, salient, seed, device, **settings), display.show_trained
    )


@app.command()
def evaluate(
    model: o.ModelName,
    data: o.SeveralData = [],  # noqa: B006
    salient: o.Salient = None,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    json: o.Json = False,
) -> None:
    """Score a model and log the result to MLflow."""
    report(json, lambda: camoflow.evaluate(model, data, salient, device, backbone), display.show_evaluation)


@app.command()
def predict(
    model: o.ModelName,
    path: Annotated[str, Argument(help="An image, or a folder of them.")],
    out: o.Out,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    json: o.Json = False,
) -> None:
    """Write masks, overlays and tables of objects for any images."""
    report(json, lambda: camoflow.predict(model, path, out, device, backbone), display.show_predicted)


@app.command()
def score(
    predictions: Annotated[str, Argument(help="A folder of grey maps.")],
    truth: Annotated[str, Argument(help="A folder of masks.")],
    json: o.Json = False,
) -> None:
    """Score anyone's saved predictions."""
    report(json, lambda: camoflow.score(predictions, truth), display.show_scored)


@app.command()
def export(
    data: o.Data, out: o.Out, format: Annotated[str, Option(help="masks.")] = "masks", json: o.Json = False
) -> None:
    """Write a dataset as whole files."""
    report(
        json,
        lambda: camoflow.export(data, out, format),
        lambda result: display.say(f"Wrote {result.samples} samples to {result.out}."),
    )


@app.command()
def browse(
    data: o.Data,
    model: Annotated[list[str] | None, Option(metavar="MODEL...", help="Show these models' predictions too.")] = None,
    serve: Annotated[bool, Option(help="Run the App until Ctrl-C.")] = True,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Look at samples in FiftyOne."""
    report(
        json,
        lambda: camoflow.browse(data, model or (), serve, device),
        lambda result: display.say(f"FiftyOne has {result.samples} samples as '{result.dataset}'."),
    )


@app.command()
def init(
    job: Annotated[str, Argument(help="camdiff.")],
    out: Annotated[str | None, Option(metavar="FILE", help="By default JOB.yaml.")] = None,
    json: o.Json = False,
) -> None:
    """Write a commented recipe."""
    report(
        json,
        lambda: {"recipe": camoflow.init(job, out)},
        lambda result: display.say(f"Point it at your data, then: camoflow run {result['recipe']}"),
    )


@app.command()
def run(recipe: Annotated[str, Argument(metavar="RECIPE.yaml")], json: o.Json = False) -> None:
    """Run a recipe as a Prefect flow. Unchanged steps are reused."""
    report(json, lambda: camoflow.run(recipe), display.show_study)


def main() -> None:
    log = logging.getLogger("camoflow")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Unwinding as for Ctrl-C stops our servers and marks open runs as killed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(o.spread_lists(sys.argv[1:]), prog_name="camoflow")
    except (CamoflowError, OSError) as error:
        sys.exit(f"Error: {error}")
