import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

import numpy as np
import psutil
import pytest
import yaml
from PIL import ExifTags, Image

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"
COMMAND = [str(Path(sys.executable).with_name("camoflow"))]

needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs the public datasets beside the clone")


def one_in_ci(chosen, of):
    """A test's parameters, with all but one marked as slow."""
    return [each if each == chosen else pytest.param(each, marks=pytest.mark.slow) for each in of]


def needs(found, what):
    """Skip without it, except in CI, which has to install it."""
    return pytest.mark.skipif(not found and not os.environ.get("CI"), reason=f"needs {what}")


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def photo(seed=0, width=96, height=64):
    """Smooth, so that it survives JPEG, and unlike any other seed's."""
    coarse = np.random.default_rng(seed).integers(30, 200, (8, 12, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def blob_mask(width=96, height=64):
    mask = np.zeros((height, width), bool)
    mask[height // 8 : height // 2, width // 8 : width // 3] = True
    return mask


def encoded(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def write(root, files):
    """Arrays are saved in the format of their suffix, and a mask as 0 and 255."""
    for name, content in files.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content.astype(np.uint8) * 255 if content.dtype == bool else content).save(file)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def cli(*arguments, ok=True, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout) if ok and "--json" in arguments else done


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


@contextmanager
def moto_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


def new_bucket():
    import boto3

    name = f"test-{token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def camdiff_recipe(file, drawn, tiny, **changes):
    recipe = {
        "job": "camdiff",
        "name": "moths",
        "train": str(drawn / "train"),
        "test": {"camo": str(drawn / "test")},
        "salient_train": str(drawn / "salient"),
        "salient_test": str(drawn / "salient"),
        "generate": {"generator": "paste", "objects": str(drawn / "salient")},
        "models": {"dinocod": tiny.settings("dinocod")},
    }
    file.write_text(yaml.safe_dump(recipe | changes, sort_keys=False))
    return file


def discovery_recipe(file, drawn, tiny, **changes):
    recipe = {
        "job": "discovery",
        "name": "bottles",
        "label": "bottle",
        "examples": str(drawn / "litter/examples"),
        "scenes": str(drawn / "litter/scenes"),
        "test": {"site": str(drawn / "litter/test")},
        "pseudo": {"images": 24, "backbone": tiny.dino},
        "models": {"exemplar": tiny.settings("exemplar")},
    }
    file.write_text(yaml.safe_dump(recipe | changes, sort_keys=False))
    return file


def service_processes(workspace):
    marks = (p.info["environ"] or {} for p in psutil.process_iter(["environ"]))
    return [mark for environ in marks if (mark := environ.get("CAMOFLOW_SERVICE", "")).startswith(f"{workspace.root}:")]


def gps_tags(latitude, longitude, **changes):
    def sexagesimal(degrees):
        return int(abs(degrees)), int(abs(degrees) * 60 % 60), abs(degrees) * 3600 % 60

    tags = {"GPSLatitudeRef": "NS"[latitude < 0], "GPSLatitude": sexagesimal(latitude)}
    tags |= {"GPSLongitudeRef": "EW"[longitude < 0], "GPSLongitude": sexagesimal(longitude)}
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[name]: x for name, x in (tags | changes).items() if x is not None}
    return exif


def video(frames, rate=10, format="mp4", codec="libx264", times=None, rotation=0, tags=(), **options):
    """`times` are in frames of `rate`."""
    import av

    with tempfile.NamedTemporaryFile() as file:
        with av.open(file.name, "w", format, options) as container:
            container.metadata.update(tags)
            stream = container.add_stream(codec, rate)
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
            if rotation:
                stream.set_display_rotation(rotation)
            for moment, pixels in zip(times or range(len(frames)), frames, strict=True):
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts = moment
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return Path(file.name).read_bytes()


def install_plugin(site):
    """The model of the guide, as pip would install it in `site`. Gives its name and its source file."""
    guide = (ROOT / "docs/your-own-model.md").read_text()
    code, declaration = (guide.split(f"```{language}\n")[1].split("```")[0] for language in ("python", "toml"))
    ((group, entries),) = tomllib.loads(declaration)["project"]["entry-points"].items()
    ((name, target),) = entries.items()
    source = f"{target.partition(':')[0]}.py"
    files = {
        source: code,
        "my_models-1.dist-info/METADATA": "Name: my-models\nVersion: 1\n",
        "my_models-1.dist-info/entry_points.txt": f"[{group}]\n{name} = {target}\n",
    }
    return name, write(site, files) / source


def official_weights(architecture):
    """Random weights of a full-size baseline, under the names that its authors' code gives them."""
    from camoflow.components.architectures import model_class
    from camoflow.components.cod.baselines.official_names import official_name

    model_type = model_class(architecture)
    weights = model_type(model_type.Settings()).state_dict()
    return {official_name(architecture, name): weight for name, weight in weights.items()}
