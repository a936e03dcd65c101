"""The steps that run on a CPU, each beside its peer. A command's time includes its start-up."""

import argparse
import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks import peers
from benchmarks.inputs import Inputs
from benchmarks.timing import Cost, Row, time_call, time_command, time_python
from camoflow.infra.workspace import Workspace

REPEATS = 3  # the best counts, so that a short run does not pay for a cold disk cache


def score(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    sets = {"given maps": options.maps} if options.maps else {}
    for title, size, count in (("crops", None, 1000), ("20 megapixels", (5472, 3648), 10)):
        folder = inputs.many(count, size)
        sets[title] = (folder / "maps", folder / "data/masks")
    for title, (maps, masks) in sets.items():
        home, count = inputs.scratch / "home", len(list(masks.glob("*.png")))
        costs = [min(time_command(home, "score", maps, masks, one_core=one) for _ in range(REPEATS)) for one in (0, 1)]
        peer = time_python("-m", "benchmarks.peers", "score", maps, masks).seconds
        yield Row(f"`score`, {count} {title}", costs[0], peer)
        yield Row("The same on one core", costs[1], peer)


def ingest(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    data = inputs.many(10_000) / "data"
    for title, folder in (("photos", data / "images"), ("photos with masks", data)):
        files, first, again = sorted(folder.rglob("*.*")), [], []
        peer = time_call(lambda files=files: peers.decode(files), REPEATS)
        for _ in range(REPEATS):
            with tempfile.TemporaryDirectory(dir=inputs.scratch) as home:
                for costs in (first, again):
                    costs.append(time_command(Path(home), "ingest", folder, "--name", "photos"))
        yield Row(f"`ingest`, {len(list(data.glob('images/*'))):,} {title}", min(first), peer)
        yield Row("The same again, unchanged", min(again), peer)


def paste(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    data, home = inputs.many(4000) / "data", inputs.scratch / "paste"
    time_command(home, "ingest", data, "--name", "photos")
    time_command(home, "ingest", inputs.objects, "--name", "objects")
    command = ("generate", "camdiff", "photos", "--name", "pasted", "--generator", "paste", "--objects", "objects")
    cost = min(time_command(home, *command, "--seed", seed) for seed in range(REPEATS))
    files = sorted(data.rglob("*.*"))
    peer = time_call(lambda: peers.decode_and_encode(files), REPEATS)
    yield Row(f"`generate camdiff` with `paste`, {len(files) // 2:,} photos with masks", cost, peer)


def pseudo(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    home, count = inputs.scratch / "pseudo", max(10, round(5000 * inputs.scale))
    command = ["generate", "pseudo", "--examples", inputs.examples, "--scenes", inputs.scenes, "--name", "pseudo"]
    command += ["--backbone", options.small_backbone, *(["--label", inputs.label] if inputs.label else [])]
    yield Row("`generate pseudo`: preparing a new request", time_command(home, *command, "--set", "images=10"))
    costs = []
    for attempt in range(REPEATS):
        # Another seed would draw other examples, and prepare them anew.
        shutil.copytree(home, copy := inputs.scratch / f"pseudo-{attempt}")
        costs.append(time_command(copy, *command, "--set", f"images={count}"))
    store = Workspace(copy, str(copy / "store")).store
    samples = store.load(store.find("pseudo")).samples
    sources = {"its scene": [s.synthesis.scene for s in samples if s.synthesis], "itself": [s.image for s in samples]}
    for title, blobs in sources.items():
        files = {blob: store.blobs.read(blob) for blob in set(blobs)}
        size = samples[0].width, samples[0].height
        peer = time_call(lambda b=blobs, f=files, s=size: peers.decode_and_encode((io.BytesIO(f[x]) for x in b), s))
        yield Row(f"`generate pseudo`, {count:,} images; the peer decodes {title} for each", min(costs), peer)


def predict(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    images, home = inputs.many(200) / "data/images", inputs.scratch / "predict"
    for architecture, backbone in (("dinocod", options.backbone), ("pfnet", options.resnet)):
        training = ("--data", inputs.many(10) / "data", "--name", architecture, "--epochs", 1, "--backbone", backbone)
        time_command(home, "train", architecture, *training)
        out = inputs.scratch / f"found-{architecture}"
        cost = time_command(home, "predict", architecture, images, "--out", out, "--device", "cpu")
        checkpoint = max(home.glob("cache/models/*"), key=lambda folder: folder.stat().st_mtime)
        peer = time_python("-m", "benchmarks.peers", "predict", checkpoint, images, out).seconds
        yield Row(f"`predict` with `{architecture}`, {len(list(images.iterdir()))} photos", cost, peer)


def recipe(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    home, file, objects = inputs.scratch / "recipe", inputs.scratch / "recipe.yaml", str(inputs.objects)
    settings = {
        "job": "camdiff",
        "name": "study",
        "train": str(inputs.many(400) / "data"),
        "test": {"held-out": str(inputs.scratch / "drawn/test")},
        "salient_train": objects,
        "salient_test": objects,
        "generate": {"generator": "paste", "objects": objects},
        "models": {"dinocod": {"backbone": options.small_backbone, "input_side": 112, "epochs": 1}},
    }
    file.write_text(yaml.safe_dump(settings))
    try:
        yield Row("`up`", Cost(time_command(home, "up").seconds))
        time_command(home, "run", file)
        costs = [time_command(home, "run", file) for _ in range(REPEATS)]
        yield Row("`run`, a recipe of three models with nothing changed", min(costs))
    finally:
        time_command(home, "down")
