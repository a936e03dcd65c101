"""The commands that train, score and use models."""

from typing import Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import report
from camoflow.flows.cli.summaries.models import (
    show_catalogue,
    show_decision,
    show_distilled,
    show_exported_model,
    show_imported,
    show_predicted,
    show_refitted,
    show_trained,
)
from camoflow.flows.cli.summaries.scores import show_evaluation, show_scored
from camoflow.flows.cli.thresholds import Thresholds, threshold_from

_HEADING = "Models"
_ScoredLabels = Annotated[
    list[str] | None, Option("--label", help="Which class of boxes to score. Repeat it to choose several kinds.")
]
commands = Typer()
command = commands.command(rich_help_panel=_HEADING)


@command
def models(json: options.Json = False) -> None:
    """List the architectures and the registered models."""
    report(json, camoflow.models, show_catalogue)


@command
def train(
    architecture: Annotated[str, Argument(metavar="ARCH", help="See `camoflow models`.")],
    data: options.SeveralData,
    name: options.Name,
    salient: options.Salient = None,
    label: options.Labels = None,
    start_from: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this camouflage model.")] = None,
    processes: Annotated[int, Option(help="Share each batch between this many processes or GPUs.")] = 1,
    epochs: Annotated[int | None, Option(help="By default the architecture's own.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Train a model, log the run to MLflow and register the result."""
    settings = options.settings_from(pairs, label=label, epochs=epochs, backbone=backbone, start_from=start_from)
    report(
        json,
        lambda: camoflow.train(
            architecture, data, name, salient=salient, seed=seed, device=device, processes=processes, **settings
        ),
        show_trained,
    )


@command
def refit(
    model: options.ModelName,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    json: options.Json = False,
) -> None:
    """Teach a detector the answers that you gave in `browse`, without training it again."""
    report(json, lambda: camoflow.refit(model, device, backbone), show_refitted)


@command
def distil(
    model: options.ModelName,
    scenes: options.Scenes,
    name: options.Name,
    every: options.Every = None,
    max_scenes: Annotated[int, Option(help="How many photos the teacher labels.")] = 100,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Teach a small detector what MODEL finds. It is quick enough for video, and can be written as ONNX."""
    settings = options.settings_from(pairs, backbone=backbone)
    report(
        json,
        lambda: camoflow.distil(
            model, scenes, name, every=every, max_scenes=max_scenes, seed=seed, device=device, **settings
        ),
        show_distilled,
    )


@command
def evaluate(
    model: options.ModelName,
    data: options.SeveralData = [],  # noqa: B006
    salient: options.Salient = None,
    label: _ScoredLabels = None,
    threshold: Thresholds = None,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Score a model and log the result to MLflow."""
    settings = options.settings_from(pairs, label=label, threshold=threshold_from(threshold), backbone=backbone)
    report(json, lambda: camoflow.evaluate(model, data, salient, device=device, **settings), show_evaluation)


@command
def predict(
    model: options.ModelName,
    path: Annotated[str, Argument(help="An image, a video, or a folder of them.")],
    out: options.Out,
    every: options.Every = None,
    threshold: Thresholds = None,
    format: Annotated[str | None, Option(help="coco or yolo: also write the kept boxes for a labelling tool.")] = None,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Write masks, overlays and tables of objects for any images."""
    settings = options.settings_from(
        pairs, backbone=backbone, every=every, threshold=threshold_from(threshold), format=format
    )
    report(
        json,
        lambda: camoflow.predict(model, path, out, device, **settings),
        lambda predicted: show_predicted(predicted, format),
    )


@command
def score(
    predictions: Annotated[str, Argument(help="A folder of grey maps, or a COCO file.")],
    truth: Annotated[str, Argument(help="A folder of masks or of labelled images, or a COCO file.")],
    label: _ScoredLabels = None,
    json: options.Json = False,
) -> None:
    """Score anyone's saved predictions."""
    report(json, lambda: camoflow.score(predictions, truth, label), show_scored)


@command
def export_model(
    model: options.ModelName,
    out: Annotated[str, Option(metavar="FILE", help="A .camoflow file; or an .onnx file, or a folder to put one in.")],
    thumbprints: Annotated[
        bool,
        Option(
            "--thumbprints",
            help="Add a 16×16 grey likeness of each training photo, so that others can check for leaks.",
        ),
    ] = False,
    backbone: options.Backbone = None,
    json: options.Json = False,
) -> None:
    """Write a model as one file that works on another machine, offline."""
    report(json, lambda: camoflow.export_model(model, out, backbone, thumbprints), show_exported_model)


@command
def import_model(
    file: Annotated[str, Argument(metavar="FILE", help="A .camoflow file, or an author's .pth checkpoint.")],
    name: options.Name,
    architecture: Annotated[str | None, Option(help="Of a .pth file: sinet, pfnet, c2fnet or zoomnet.")] = None,
    trained_on: Annotated[
        list[str] | None, Option(metavar="DATA", help="Its training photos, to check for leaks. Repeat it for more.")
    ] = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Register the model in a file."""
    report(
        json,
        lambda: camoflow.import_model(file, name, device, architecture=architecture, trained_on=trained_on),
        show_imported,
    )


@command
def promote(model: options.ModelName, json: options.Json = False) -> None:
    """Make a model's version the champion by hand."""
    report(json, lambda: camoflow.promote(model), show_decision)


@command
def rollback(
    name: options.RegisteredName,
    hold: Annotated[bool, Option("--hold", help="And keep it until `camoflow release`.")] = False,
    json: options.Json = False,
) -> None:
    """Go back to the version that a model's name meant before."""
    report(json, lambda: camoflow.rollback(name, hold), show_decision)


@command
def hold(name: options.RegisteredName, json: options.Json = False) -> None:
    """Keep a model's champion, whatever nights and retraining make."""
    report(json, lambda: camoflow.hold(name), show_decision)


@command
def release(name: options.RegisteredName, json: options.Json = False) -> None:
    """Let a better model replace a held champion again."""
    report(json, lambda: camoflow.release(name), show_decision)
