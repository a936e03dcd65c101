"""The command line. Each command is a thin call to a function of the `camoflow` package."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Exit, Option, Typer, confirm

import camoflow
from camoflow.flows.cli import display
from camoflow.flows.cli import options as o

if TYPE_CHECKING:
    from camoflow.flows.steps.gc import Collected
    from camoflow.flows.steps.remove import Removed

Result = TypeVar("Result")

app = Typer(
    help="Make the training data you cannot afford to collect, train on it, and see whether it helped.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
generate = Typer(help="Make training data.", no_args_is_help=True)


def report(as_json: bool, work: Callable[[], Result], show: Callable[[Result], None]) -> Result:
    # Standard output belongs to the result, whatever the libraries print.
    with redirect_stdout(sys.stderr):
        result = work()
    if as_json:
        print(display.as_json(result))
    else:
        show(result)
    return result


def show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"camoflow {camoflow.__version__}")
        raise Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def is_agreed(yes: bool) -> bool:
    return yes or (sys.stdin.isatty() and confirm("Delete these?", err=True))


@app.command()
def demo(
    job: Annotated[str | None, Argument(help="camdiff or discovery; by default both.")] = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    json: o.Json = False,
) -> None:
    """Run the whole chain in minutes, on images that it draws itself."""
    settings = o.settings_from(None, backbone=backbone)
    report(json, lambda: camoflow.demo(job, seed, device, **settings), lambda jobs: display.show_study(*jobs.values()))


@app.command()
def ingest(
    path: Annotated[str, Argument(help="A folder or s3:// prefix of images, with or without labels; or a video.")],
    name: o.Name,
    format: Annotated[str, Option(help="auto, images, masks, coco, yolo, dota or voc.")] = "auto",
    split: Annotated[str | None, Option(help="Take only this split: train, validation or test.")] = None,
    keep_non_camouflaged: Annotated[
        bool, Option("--keep-non-camouflaged", help="Keep COD10K's NonCAM images.")
    ] = False,
    every: o.Every = None,
    json: o.Json = False,
) -> None:
    """Recognise a folder's layout, check it, and store a version."""
    report(
        json, lambda: camoflow.ingest(path, name, format, split, keep_non_camouflaged, every), display.show_published
    )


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
    preset: Annotated[str, Option(help="default, or for diffusion fast: fewer steps, and other pictures.")] = "default",
    seed: o.Seed = 0,
    device: o.Device = "auto",
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Add salient objects to camouflage images, leaving their labels true."""
    settings = o.settings_from(pairs, variants=variants)
    report(
        json,
        lambda: camoflow.generate_camdiff(data, name, generator, objects, purpose, seed, device, preset, **settings),
        display.show_published,
    )


@generate.command()
def pseudo(
    examples: o.Examples,
    scenes: o.Scenes,
    name: o.Name,
    label: o.Label = None,
    shots: o.Shots = None,
    look_alikes: o.LookAlikes = None,
    every: o.Every = None,
    preset: o.Preset = "default",
    seed: o.Seed = 0,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Paste a few examples into unlabelled scenes, with exact boxes."""
    settings = o.settings_from(pairs, backbone=backbone, label=label, shots=shots, look_alikes=look_alikes, every=every)
    report(
        json,
        lambda: camoflow.generate_pseudo(examples, scenes, name, preset=preset, seed=seed, device=device, **settings),
        display.show_published,
    )


@app.command()
def discover(
    examples: o.Examples,
    scenes: o.Scenes,
    name: o.Name,
    out: o.Out,
    label: o.Label = None,
    shots: o.Shots = None,
    look_alikes: o.LookAlikes = None,
    every: o.Every = None,
    corrected: Annotated[str | None, Option(metavar="DATA", help="Real images with boxes that you checked.")] = None,
    preset: o.Preset = "default",
    seed: o.Seed = 0,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Turn about ten examples and unlabelled photos into a detector, and run it on those photos."""
    settings = o.settings_from(pairs, backbone=backbone, label=label, shots=shots, look_alikes=look_alikes, every=every)
    settings |= {"corrected": corrected, "preset": preset, "seed": seed, "device": device}
    report(json, lambda: camoflow.discover(examples, scenes, name, out, **settings), display.show_discovered)


@app.command()
def train(
    architecture: Annotated[str, Argument(metavar="ARCH", help="See `camoflow models`.")],
    data: o.SeveralData,
    name: o.Name,
    salient: o.Salient = None,
    label: o.Label = None,
    processes: Annotated[int, Option(help="Share each batch between this many processes or GPUs.")] = 1,
    epochs: Annotated[int | None, Option(help="By default the architecture's own.")] = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Train a model, log the run to MLflow and register the result."""
    settings = o.settings_from(pairs, label=label, epochs=epochs, backbone=backbone)
    report(
        json,
        lambda: camoflow.train(architecture, data, name, salient, seed, device, processes, **settings),
        display.show_trained,
    )


@app.command()
def evaluate(
    model: o.ModelName,
    data: o.SeveralData = [],  # noqa: B006
    salient: o.Salient = None,
    label: o.Label = None,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Score a model and log the result to MLflow."""
    settings = o.settings_from(pairs, label=label, backbone=backbone)
    report(json, lambda: camoflow.evaluate(model, data, salient, device=device, **settings), display.show_evaluation)


@app.command()
def predict(
    model: o.ModelName,
    path: Annotated[str, Argument(help="An image, a video, or a folder of them.")],
    out: o.Out,
    every: o.Every = None,
    device: o.Device = "auto",
    backbone: o.Backbone = None,
    pairs: o.Set = None,
    json: o.Json = False,
) -> None:
    """Write masks, overlays and tables of objects for any images."""
    settings = o.settings_from(pairs, backbone=backbone, every=every)
    report(json, lambda: camoflow.predict(model, path, out, device, **settings), display.show_predicted)


@app.command()
def score(
    predictions: Annotated[str, Argument(help="A folder of grey maps, or a COCO file.")],
    truth: Annotated[str, Argument(help="A folder of masks or of labelled images, or a COCO file.")],
    label: o.Label = None,
    json: o.Json = False,
) -> None:
    """Score anyone's saved predictions."""
    report(json, lambda: camoflow.score(predictions, truth, label), display.show_scored)


@app.command()
def export(
    data: o.Data,
    out: o.Out,
    format: Annotated[str | None, Option(help="masks, coco or yolo; by default what suits the data.")] = None,
    json: o.Json = False,
) -> None:
    """Write a dataset as whole files."""
    report(json, lambda: camoflow.export(data, out, format), display.show_exported)


@app.command()
def export_model(
    model: o.ModelName,
    out: Annotated[str, Option(metavar="FILE", help="An .onnx file, or a folder to put one in.")],
    backbone: o.Backbone = None,
    json: o.Json = False,
) -> None:
    """Write a camouflage model as ONNX, checked against PyTorch."""
    report(json, lambda: camoflow.export_model(model, out, backbone), display.show_exported_model)


@app.command()
def browse(
    data: o.Data,
    model: Annotated[list[str] | None, Option(metavar="MODEL...", help="Show these models' predictions too.")] = None,
    label: o.Label = None,
    serve: Annotated[bool, Option(help="Run the App until Ctrl-C.")] = True,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Look at samples in FiftyOne."""
    report(
        json,
        lambda: camoflow.browse(data, model or (), label, serve, device),
        lambda result: display.say(f"FiftyOne has {result.samples} samples as '{result.dataset}'."),
    )


@app.command()
def init(
    template: Annotated[str, Argument(help="camdiff, discovery, camdiff-study or discovery-study.")],
    out: Annotated[str | None, Option(metavar="FILE", help="By default TEMPLATE.yaml.")] = None,
    json: o.Json = False,
) -> None:
    """Write a commented recipe."""
    report(
        json,
        lambda: {"recipe": camoflow.init(template, out)},
        lambda result: display.say(f"Point it at your data, then: camoflow run {result['recipe']}"),
    )


@app.command()
def run(recipe: o.Recipe, json: o.Json = False) -> None:
    """Run a recipe as a Prefect flow. Unchanged steps are reused."""
    report(json, lambda: camoflow.run(recipe), display.show_study)


@app.command()
def night(
    recipe: o.Recipe,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Seeds the variants; by default today.")] = None,
    json: o.Json = False,
) -> None:
    """Run one night now: fresh variants, a new model, and a decision about promoting it."""
    report(json, lambda: camoflow.night(recipe, date), display.show_night)


@app.command()
def schedule(
    recipe: o.Recipe,
    cron: Annotated[str, Option(help="When, such as '0 2 * * *'.")],
    timezone: Annotated[str, Option(help="Such as Europe/Lisbon.")] = "UTC",
    resume: Annotated[bool, Option("--resume", help="Also if its schedule was paused in Prefect.")] = False,
    json: o.Json = False,
) -> None:
    """Run a recipe's night on a schedule."""
    report(json, lambda: camoflow.schedule(recipe, cron, timezone, resume), display.show_scheduled)


@app.command()
def unschedule(recipe: Annotated[str, Argument(help="A recipe's file, or its name.")], json: o.Json = False) -> None:
    """End a recipe's schedule. Its past nights stay."""
    report(json, lambda: camoflow.unschedule(recipe), display.show_unscheduled)


@app.command()
def promote(model: o.ModelName, json: o.Json = False) -> None:
    """Make a model's version the champion by hand."""
    report(json, lambda: camoflow.promote(model), display.show_decision)


@app.command()
def rollback(
    name: o.RegisteredName,
    hold: Annotated[bool, Option("--hold", help="And keep it until `camoflow release`.")] = False,
    json: o.Json = False,
) -> None:
    """Go back to the version that a model's name meant before."""
    report(json, lambda: camoflow.rollback(name, hold), display.show_decision)


@app.command()
def hold(name: o.RegisteredName, json: o.Json = False) -> None:
    """Keep a model's champion, whatever nights and retraining make."""
    report(json, lambda: camoflow.hold(name), display.show_decision)


@app.command()
def release(name: o.RegisteredName, json: o.Json = False) -> None:
    """Let a better model replace a held champion again."""
    report(json, lambda: camoflow.release(name), display.show_decision)


@app.command()
def up(json: o.Json = False) -> None:
    """Start Prefect with a worker, MLflow and FiftyOne, on loopback."""
    report(json, camoflow.up, display.show_services)


@app.command()
def status(json: o.Json = False) -> None:
    """Show the services' addresses, memory and logs. Fails if one that `up` started needs starting again."""
    services = report(json, camoflow.status, display.show_services)
    if any(service.needs_restart for service in services.values()):
        sys.exit(1)


@app.command()
def down(json: o.Json = False) -> None:
    """Stop what `up` started."""
    report(json, camoflow.down, display.show_services)


@app.command()
def doctor(json: o.Json = False) -> None:
    """Check weights, device, storage and MongoDB, and say how to fix each."""
    checks = report(json, camoflow.doctor, display.show_checks)
    sys.exit(any(check.essential and not check.ok for check in checks.values()))


@app.command()
def gc(
    keep: Annotated[int, Option(help="How many versions of each dataset and model keep their data.")] = 3,
    yes: o.Yes = False,
    json: o.Json = False,
) -> None:
    """Show old dataset versions and caches, and delete them if you agree."""

    def agreed(plan: "Collected") -> bool:
        display.show_plan(plan)
        return is_agreed(yes)

    report(
        json,
        lambda: camoflow.gc(keep, agreed),
        lambda done: display.say("Deleted." if done.deleted else "Nothing was deleted; --yes does it."),
    )


@app.command()
def remove(
    name: Annotated[str, Argument(help="A dataset or a model, or one name@version.", autocompletion=o.any_names)],
    kind: Annotated[str | None, Option(help="dataset or model, if both have this name.")] = None,
    yes: o.Yes = False,
    json: o.Json = False,
) -> None:
    """Show what would go with a dataset or a model, and delete it if you agree."""

    def agreed(plan: "Removed") -> bool:
        display.show_removal(plan)
        return bool(plan.versions) and is_agreed(yes)

    removed = report(json, lambda: camoflow.remove(name, kind, agreed), display.show_removed)
    sys.exit(not removed.versions)


@app.command()
def check(
    repair: Annotated[bool, Option("--repair", help="Restore files from the folders that they came from.")] = False,
    json: o.Json = False,
) -> None:
    """Verify all stored data and models, and say what is lost."""
    checked = report(json, lambda: camoflow.check(repair), display.show_checked)
    sys.exit(bool(checked.lost))
