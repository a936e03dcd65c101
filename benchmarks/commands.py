"""Every command and its Python function, on few and many images, small and large.

A command's time includes its start-up. A function is timed with its libraries loaded, in a workspace of its own.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import camoflow
from benchmarks.inputs import Inputs
from benchmarks.timing import duration, time_call, time_command

SIZES = {"10 photos": (10, None), "2,000 photos": (2000, None), "10 of 20 megapixels": (10, (5472, 3648))}
HEADER = "| Command | Input | Command line | Python | Peak MB |\n|---|---|---|---|---|"
_INPUT_SIDE = 112  # a small network, so that the time is that of all around it

Calls = dict[str, tuple[list[object], Callable[[], object]]]


def commands(inputs: Inputs, options: argparse.Namespace) -> Iterator[str]:
    yield f"\n{HEADER}"
    _timed_in(inputs.scratch / "warm-up", _calls(inputs, options, inputs.many(10), inputs.scratch / "warm-up"))
    for number, (title, size) in enumerate(SIZES.items()):
        folder, homes = inputs.many(*size), [inputs.scratch / f"{kind}-{number}" for kind in ("command", "python")]
        by_command, by_function = (_calls(inputs, options, folder, home) for home in homes)
        for name, (arguments, _) in by_command.items():
            if number == 0 or name not in ("models", "export-model", "init", "status", "doctor"):
                cost = time_command(homes[0], *name.split(), *arguments)
                seconds = _timed_in(homes[1], {name: by_function[name]})
                yield f"| `{name}` | {title} | {duration(cost.seconds)} | {duration(seconds)} | {cost.megabytes:.0f} |"


def _timed_in(home: Path, calls: Calls) -> float:
    with patch.dict(os.environ, CAMOFLOW_HOME=str(home)):
        return sum(time_call(call) for _, call in calls.values())


def _calls(inputs: Inputs, options: argparse.Namespace, folder: Path, home: Path) -> Calls:
    data, maps, objects, backbone = folder / "data", folder / "maps", inputs.objects, options.small_backbone
    return {
        "ingest": ([data, "--name", "a"], lambda: camoflow.ingest(data, "a")),
        "datasets": (["a"], lambda: camoflow.datasets("a")),
        "generate camdiff": (
            ["a", "--name", "b", "--generator", "paste", "--objects", objects],
            lambda: camoflow.generate_camdiff("a", "b", "paste", objects),
        ),
        "export": (["b", "--out", home / "exported"], lambda: camoflow.export("b", home / "exported")),
        "train": (
            [
                "dinocod",
                "--data",
                "a",
                "--name",
                "m",
                "--epochs",
                1,
                "--backbone",
                backbone,
                "--set",
                f"input_side={_INPUT_SIDE}",
            ],
            lambda: camoflow.train("dinocod", "a", "m", epochs=1, backbone=backbone, input_side=_INPUT_SIDE),
        ),
        "evaluate": (["m", "--data", "b"], lambda: camoflow.evaluate("m", "b")),
        "predict": (["m", data, "--out", home / "found"], lambda: camoflow.predict("m", data, home / "found")),
        "score": ([maps, data], lambda: camoflow.score(maps, data)),
        "browse": (["b", "--no-serve"], lambda: camoflow.browse("b", serve=False)),
        "gc": ([], camoflow.gc),
        "export-model": (["m", "--out", home / "m.onnx"], lambda: camoflow.export_model("m", home / "m.onnx")),
        "models": ([], camoflow.models),
        "init": (["camdiff", "--out", home / "r.yaml"], lambda: camoflow.init("camdiff", home / "r.yaml")),
        "status": ([], camoflow.status),
        "doctor": ([], camoflow.doctor),
    }
