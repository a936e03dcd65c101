"""Time each step beside its peer, in one run, and print a table.

python -m benchmarks [ROW...]

Without a ROW it runs the CPU's, and the GPU's if there is one. `cpu` and `gpu` stand for those, and `commands` times
every command on small and large inputs. `survey` times what is done with the small detector in --detector.

This process leaves its memory allocator as it is. Whatever is timed in it runs as it would in a user's own program,
without the tuning that the `camoflow` command gives itself.
"""

import argparse
import json
import tempfile
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.inputs import add_options, full_path, inputs_from
from benchmarks.timing import HEADER
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS

# Each row's function is imported only when it runs, because a GPU machine may lack what the CPU's rows need.
GROUPS = {
    "cpu": {
        "score": "benchmarks.cpu:score",
        "ingest": "benchmarks.cpu:ingest",
        "paste": "benchmarks.cpu:paste",
        "pseudo": "benchmarks.cpu:pseudo",
        "predict": "benchmarks.cpu:predict",
        "recipe": "benchmarks.cpu:recipe",
        "cut": "benchmarks.normalised_cut:cut",
    },
    "gpu": {
        "inpaint": "benchmarks.inpainting:inpaint",
        "train": "benchmarks.training:train",
        "batched_cut": "benchmarks.normalised_cut:batched_cut",
    },
    "commands": {"commands": "benchmarks.commands:commands"},
    "survey": {"onnx": "benchmarks.survey:onnx", "survey_commands": "benchmarks.survey:commands"},
}
ROWS = {name: function for group in GROUPS.values() for name, function in group.items()}

_DEFAULT_WEIGHTS = {
    "--backbone": "facebook/dinov2-base",
    "--small-backbone": "facebook/dinov2-small",
    "--resnet": "timm/resnet50.tv_in1k",
    "--vit": "timm/vit_small_patch16_224.dino",
}


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    row_names = []
    for name in options.rows or _groups_here():
        if name in GROUPS:
            row_names.extend(GROUPS[name])
        elif name in ROWS:
            row_names.append(name)
        else:
            parser.error(f"there is no row {name}")

    if GROUPS["survey"].keys() & row_names and not options.detector:
        parser.error("the survey's rows need --detector")

    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = inputs_from(options, Path(scratch))
        for name in row_names:
            benchmark = resolve_name(ROWS[name])
            for line in benchmark(inputs, options):
                print(line, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))

    inputs = parser.add_argument_group("inputs")
    add_options(inputs)
    inputs.add_argument("--maps", type=full_path, nargs=2, metavar=("MAPS", "MASKS"), help="a further set for `score`")

    inputs.add_argument("--detector", type=full_path, metavar="FILE", help="a distilled detector's .camoflow file")

    weights = parser.add_argument_group("weights")
    for flag, default in _DEFAULT_WEIGHTS.items():
        weights.add_argument(flag, default=default, help=f"by default, {default}")
    for flag in ("--inpainter", "--gate"):
        weights.add_argument(flag, help="a folder; by default, a model of full size with random weights")

    gpu = parser.add_argument_group("the GPU's rows")
    gpu.add_argument("--device", default="cuda")
    gpu.add_argument("--modes", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"])
    gpu.add_argument("--presets", nargs="+", choices=DIFFUSION_PRESETS, default=DIFFUSION_PRESETS)
    gpu.add_argument("--candidates", type=int, default=96, help="how many images are inpainted")
    gpu.add_argument("--steps", type=int, default=50, help="the number of denoising steps")
    gpu.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 16, 32], help="the sizes to time diffusers at")
    gpu.add_argument("--repeats", type=int, default=2, help="how often diffusers is timed at each size")
    gpu.add_argument("--baselines", nargs="+", default=["sinet", "pfnet", "c2fnet", "zoomnet"])
    gpu.add_argument("--set", type=json.loads, default={}, metavar="JSON", help="the baselines' settings")
    return parser


def _groups_here() -> list[str]:
    import torch

    return ["cpu", "gpu"] if torch.cuda.is_available() else ["cpu"]


if __name__ == "__main__":
    main()
