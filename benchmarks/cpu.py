"""The steps that run on a CPU, each beside its peer. A command's time includes its start-up."""

import argparse
import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import yaml

from benchmarks import peers
from benchmarks.inputs import TWENTY_MEGAPIXELS, Inputs
from benchmarks.timing import Cost, Row, time_call, time_command, time_python
from camoflow.components.datasets.blobs import Blobs
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

REPEATS = 3  # the best counts, so that a short run does not pay for a cold disk cache


def score(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """`score` beside PySODMetrics."""
    if options.maps:
        maps, masks = options.maps
        yield from _score_rows(inputs, "given maps", maps=maps, masks=masks)
    folders = {"crops": inputs.crops(1000), "20 megapixels": inputs.crops(10, TWENTY_MEGAPIXELS)}
    for title, folder in folders.items():
        yield from _score_rows(inputs, title, maps=folder / "maps", masks=folder / "data/masks")


def _score_rows(inputs: Inputs, title: str, *, maps: Path, masks: Path) -> Iterator[Row]:
    home = inputs.scratch / "home"
    on_all_cores = min(time_command(home, "score", maps, masks) for _ in range(REPEATS))
    on_one_core = min(time_command(home, "score", maps, masks, one_core=True) for _ in range(REPEATS))
    peer_seconds = time_python("-m", "benchmarks.peers", "score", maps, masks).seconds
    mask_count = len(list(masks.glob("*.png")))
    yield Row(f"`score`, {mask_count} {title}", on_all_cores, peer_seconds)
    yield Row("The same on one core", on_one_core, peer_seconds)


def ingest(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """`ingest` beside only decoding the same files with Pillow."""
    data = inputs.crops(10_000) / "data"
    for title, folder in {"photos": data / "images", "photos with masks": data}.items():
        files = sorted(folder.rglob("*.*"))
        peer_seconds = time_call(partial(peers.decode, files), REPEATS)
        first_runs, second_runs = [], []
        for _ in range(REPEATS):
            with tempfile.TemporaryDirectory(dir=inputs.scratch) as home:
                first_runs.append(time_command(Path(home), "ingest", folder, "--name", "photos"))
                second_runs.append(time_command(Path(home), "ingest", folder, "--name", "photos"))
        yield Row(f"`ingest`, {_photo_count(data):,} {title}", min(first_runs), peer_seconds)
        yield Row("The same again, unchanged", min(second_runs), peer_seconds)


def paste(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """`generate camdiff` with `paste`, beside only decoding and encoding the same files with Pillow."""
    data = inputs.crops(4000) / "data"
    home = inputs.scratch / "paste"
    time_command(home, "ingest", data, "--name", "photos")
    time_command(home, "ingest", inputs.objects, "--name", "objects")
    command = ["generate", "camdiff", "photos", "--name", "pasted", "--generator", "paste", "--objects", "objects"]
    # Each repeat has its own seed, so that it reuses nothing.
    cost = min(time_command(home, *command, "--seed", seed) for seed in range(REPEATS))
    files = sorted(data.rglob("*.*"))
    peer_seconds = time_call(partial(peers.decode_and_encode, files), REPEATS)
    yield Row(f"`generate camdiff` with `paste`, {_photo_count(data):,} photos with masks", cost, peer_seconds)


def pseudo(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """`generate pseudo` beside decoding and encoding one file for each image with Pillow."""
    prepared_home = inputs.scratch / "pseudo"
    count = max(10, round(5000 * inputs.scale))
    command = ["generate", "pseudo", "--examples", inputs.examples, "--scenes", inputs.scenes, "--name", "pseudo"]
    command += ["--backbone", options.small_backbone]
    if inputs.label:
        command += ["--label", inputs.label]
    yield Row("`generate pseudo`: preparing a new request", time_command(prepared_home, *command, "--set", "images=10"))

    costs = []
    for repeat in range(REPEATS):
        # Each repeat starts from a copy. Another seed would draw other examples, and prepare them anew.
        home = inputs.scratch / f"pseudo-{repeat}"
        shutil.copytree(prepared_home, home)
        costs.append(time_command(home, *command, "--set", f"images={count}"))

    store = Workspace(home, str(home / "store")).store
    samples = store.load(store.find("pseudo")).samples
    size = (samples[0].width, samples[0].height)
    peer_inputs = {
        "its scene": [sample.synthesis.scene for sample in samples if sample.synthesis],
        "itself": [sample.image for sample in samples],
    }
    for title, hashes in peer_inputs.items():
        peer_seconds = _time_recoding_in_memory(hashes, store.blobs, size)
        yield Row(f"`generate pseudo`, {count:,} images; the peer decodes {title} for each", min(costs), peer_seconds)


def _time_recoding_in_memory(hashes: Sequence[str], blobs: Blobs, size: tuple[int, int]) -> float:
    contents = {blob: blobs.read(blob) for blob in set(hashes)}
    files = (io.BytesIO(contents[blob]) for blob in hashes)
    return time_call(partial(peers.decode_and_encode, files, size))


def predict(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """`predict` beside a plain PyTorch loop over the same network."""
    data = inputs.crops(200) / "data"
    images = data / "images"
    training_data = inputs.crops(10) / "data"
    home = inputs.scratch / "predict"
    for architecture, backbone in {"dinocod": options.backbone, "pfnet": options.resnet}.items():
        training_options = ["--data", training_data, "--name", architecture, "--epochs", 1, "--backbone", backbone]
        time_command(home, "train", architecture, *training_options)
        out = inputs.scratch / f"found-{architecture}"
        cost = time_command(home, "predict", architecture, images, "--out", out, "--device", "cpu")
        registry = Registry(Tracker(Workspace(home, str(home / "store"))))
        checkpoint = registry.checkpoint(registry.find(architecture))
        peer_seconds = time_python("-m", "benchmarks.peers", "predict", checkpoint, images, out).seconds
        yield Row(f"`predict` with `{architecture}`, {_photo_count(data)} photos", cost, peer_seconds)


def recipe(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """Starting the services, and running a recipe again when nothing has changed. These have no peer."""
    home = inputs.scratch / "recipe"
    file = inputs.scratch / "recipe.yaml"
    objects = str(inputs.objects)
    settings = {
        "job": "camdiff",
        "name": "study",
        "train": str(inputs.crops(400) / "data"),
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


def _photo_count(data: Path) -> int:
    return len(list(data.glob("images/*")))
