"""A distilled detector at work: its ONNX file beside YOLO11n's, and the commands from footage to a page."""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch

import camoflow
from benchmarks.commands import HEADER, Command, time_function, timed_line
from benchmarks.inputs import TWENTY_MEGAPIXELS, Inputs
from benchmarks.timing import Cost, Row, time_call
from camoflow.components.discovery.baselines.yolo import ultralytics_module
from camoflow.components.imaging.images import Pixels, decode_image, encode_jpeg, resize
from camoflow.components.imaging.video_writing import write_video
from camoflow.components.support.files import write_whole
from camoflow.components.support.threads import cores
from camoflow.components.survey.photos import survey_at

_FRAME = (1920, 1080)
_YOLO_FRAME = (1920, 1088)  # its sides must be multiples of 32
_REPEATS = 10
_VIDEO_RATE = 25
_DRIFT = 4  # pixels from one frame to the next


def onnx(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """Ours includes scaling and suppression. YOLO11n's is the network alone, with random weights and one class."""
    ours = inputs.scratch / "ours.onnx"
    export = partial(camoflow.export_model, options.detector, ours)
    time_function(Command(name="export-model", arguments=[], function=export), inputs.scratch / "home")
    frame = _scenes(inputs, 1, _FRAME)[0]
    yolo_input = resize(frame, *_YOLO_FRAME).transpose(2, 0, 1)[None].astype(np.float32) / 255
    theirs = inputs.scratch / "yolo.onnx"
    with patch.dict(os.environ):  # importing Ultralytics would confine the commands that are timed later to one thread
        networks = ultralytics_module("nn.tasks")
    yolo = networks.DetectionModel("yolo11n.yaml", nc=1, verbose=False).eval().fuse(verbose=False)
    yolo.model[-1].export = True
    torch.onnx.export(yolo, torch.from_numpy(yolo_input), theirs, input_names=["image"], verbose=False)
    yield Row(
        "A 1920×1080 frame in onnxruntime",
        Cost(_seconds_in_onnxruntime(ours, frame[None])),
        _seconds_in_onnxruntime(theirs, yolo_input),
    )


def commands(inputs: Inputs, options: argparse.Namespace) -> Iterator[str]:
    """The lines of a table of its own. Counting looks at five frames of each second."""
    yield f"\n{HEADER}"
    footage = {
        "2 s of 1080p video": _video(inputs, seconds=2),
        f"{60 * inputs.scale:g} s of 1080p video": _video(inputs, seconds=60 * inputs.scale),
        "10 photos": _photos(inputs, 10, _FRAME),
        "10 of 20 megapixels": _photos(inputs, 10, TWENTY_MEGAPIXELS),
    }
    for number, (title, folder) in enumerate(footage.items()):
        shell_home, python_home, warm_up_home = (inputs.scratch / f"survey-{number}-{way}" for way in range(3))
        commands_in = partial(_commands_on, folder, options.detector, all_commands=number == 0)
        if number == 0:
            for command in commands_in(warm_up_home):
                time_function(command, warm_up_home)  # loads the libraries
        for command, twin in zip(commands_in(shell_home), commands_in(python_home), strict=True):
            yield timed_line(title, command, shell_home, twin, python_home)


def _commands_on(footage: Path, detector: Path, home: Path, *, all_commands: bool) -> list[Command]:
    out = home / "count"
    on_footage = [
        Command(
            name="count",
            arguments=[detector, footage, "--out", out],
            function=partial(camoflow.count, detector, footage, out),
        ),
        Command(name="sample", arguments=[out], function=partial(camoflow.sample, out)),
        Command(name="report", arguments=[out], function=partial(camoflow.report, out)),
    ]
    on_the_detector = [
        Command(
            name="import-model",
            arguments=[detector, "--name", "small"],
            function=partial(camoflow.import_model, detector, "small"),
        ),
        *(
            Command(
                name="export-model",
                arguments=["small", "--out", file],
                function=partial(camoflow.export_model, "small", file),
            )
            for file in (home / "small.camoflow", home / "small.onnx")
        ),
    ]
    return on_footage + on_the_detector if all_commands else on_footage


def _seconds_in_onnxruntime(file: Path, image: np.ndarray) -> float:
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(file, session_options)
    return time_call(partial(session.run, None, {"image": image}), _REPEATS)


def _scenes(inputs: Inputs, count: int, size: tuple[int, int]) -> list[Pixels]:
    return [resize(decode_image(photo.read()), *size) for photo in islice(survey_at(inputs.scenes), count)]


def _photos(inputs: Inputs, count: int, size: tuple[int, int]) -> Path:
    folder = inputs.scratch / f"photos-{size[0]}"
    for number, scene in enumerate(_scenes(inputs, count, size)):
        write_whole(folder / f"{number}.jpg", encode_jpeg(scene))
    return folder


def _video(inputs: Inputs, *, seconds: float) -> Path:
    """A scene that drifts past the camera."""
    (scene,) = _scenes(inputs, 1, _FRAME)
    numbers = range(max(1, round(seconds * _VIDEO_RATE)))
    file = inputs.scratch / f"video-{len(numbers)}.mp4"
    write_video(file, ((n / _VIDEO_RATE, np.roll(scene, n * _DRIFT, axis=1)) for n in numbers), _VIDEO_RATE)
    return file
