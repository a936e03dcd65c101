"""Every command and its Python function, on few and many images, small and large.

A command's time includes its start-up. A function is timed with its libraries loaded, in a workspace of its own.
The command tunes its memory allocator, and the process that calls the functions does not.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import camoflow
from benchmarks.inputs import TWENTY_MEGAPIXELS, Inputs
from benchmarks.timing import duration, time_call, time_command

HEADER = "| Command | Input | Command line | Python | Peak MB |\n|---|---|---|---|---|"
_INPUT_SIDE = 112  # a small network, so that the time is that of all around it


@dataclass(frozen=True, kw_only=True)
class Command:
    """One piece of work, as the command line and as Python would ask for it."""

    name: str
    arguments: list[object]
    function: Callable[[], object]


def commands(inputs: Inputs, options: argparse.Namespace) -> Iterator[str]:
    """The lines of a table of its own."""
    yield f"\n{HEADER}"
    few_photos = inputs.crops(10)
    warm_up_home = inputs.scratch / "warm-up"
    for command in _commands_on(few_photos, warm_up_home, inputs, options, all_commands=True):
        time_function(command, warm_up_home)  # loads the libraries

    folders = {
        "10 photos": few_photos,
        "2,000 photos": inputs.crops(2000),
        "10 of 20 megapixels": inputs.crops(10, TWENTY_MEGAPIXELS),
    }
    for number, (title, folder) in enumerate(folders.items()):
        shell_home = inputs.scratch / f"command-{number}"
        python_home = inputs.scratch / f"python-{number}"
        for_shell = _commands_on(folder, shell_home, inputs, options, all_commands=number == 0)
        for_python = _commands_on(folder, python_home, inputs, options, all_commands=number == 0)
        for command, twin in zip(for_shell, for_python, strict=True):
            yield timed_line(title, command, shell_home, twin, python_home)


def timed_line(title: str, command: Command, shell_home: Path, twin: Command, python_home: Path) -> str:
    """The line under `HEADER` for a command and its `twin`, which does the same in a workspace of its own."""
    cost = time_command(shell_home, *command.name.split(), *command.arguments)
    times = f"{duration(cost.seconds)} | {duration(time_function(twin, python_home))}"
    return f"| `{command.name}` | {title} | {times} | {cost.megabytes:.0f} |"


def time_function(command: Command, home: Path) -> float:
    with patch.dict(os.environ, CAMOFLOW_HOME=str(home)):
        return time_call(command.function)


def _commands_on(
    folder: Path, home: Path, inputs: Inputs, options: argparse.Namespace, *, all_commands: bool
) -> list[Command]:
    """In an order in which each finds what it needs. `all_commands` adds those whose time the data does not affect."""
    data = folder / "data"
    maps = folder / "maps"
    backbone = options.small_backbone
    training_options = ["--epochs", 1, "--backbone", backbone, "--set", f"input_side={_INPUT_SIDE}"]
    training_keywords = {"epochs": 1, "backbone": backbone, "input_side": _INPUT_SIDE}
    on_data = [
        Command(name="ingest", arguments=[data, "--name", "photos"], function=partial(camoflow.ingest, data, "photos")),
        Command(name="datasets", arguments=["photos"], function=partial(camoflow.datasets, "photos")),
        Command(
            name="generate camdiff",
            arguments=["photos", "--name", "pasted", "--generator", "paste", "--objects", inputs.objects],
            function=partial(camoflow.generate_camdiff, "photos", "pasted", generator="paste", objects=inputs.objects),
        ),
        Command(
            name="export",
            arguments=["pasted", "--out", home / "exported"],
            function=partial(camoflow.export, "pasted", home / "exported"),
        ),
        Command(
            name="train",
            arguments=["dinocod", "--data", "photos", "--name", "model", *training_options],
            function=partial(camoflow.train, "dinocod", "photos", "model", **training_keywords),
        ),
        Command(
            name="evaluate",
            arguments=["model", "--data", "pasted"],
            function=partial(camoflow.evaluate, "model", "pasted"),
        ),
        Command(
            name="predict",
            arguments=["model", data, "--out", home / "found"],
            function=partial(camoflow.predict, "model", data, home / "found"),
        ),
        Command(name="score", arguments=[maps, data], function=partial(camoflow.score, maps, data)),
        Command(
            name="browse",
            arguments=["pasted", "--no-serve"],
            function=partial(camoflow.browse, "pasted", serve=False),
        ),
        Command(name="gc", arguments=[], function=camoflow.gc),
    ]
    others = [
        Command(
            name="export-model",
            arguments=["model", "--out", home / "model.onnx"],
            function=partial(camoflow.export_model, "model", home / "model.onnx"),
        ),
        Command(name="models", arguments=[], function=camoflow.models),
        Command(
            name="init",
            arguments=["camdiff", "--out", home / "recipe.yaml"],
            function=partial(camoflow.init, "camdiff", home / "recipe.yaml"),
        ),
        Command(name="status", arguments=[], function=camoflow.status),
        Command(name="doctor", arguments=[], function=camoflow.doctor),
    ]
    return on_data + others if all_commands else on_data
