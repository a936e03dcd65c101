"""Time each step beside its peer, in one run, and print a table.

python -m benchmarks [ROW...]

Without a ROW it runs the CPU's, and the GPU's if there is one. `cpu` and `gpu` stand for those, and `commands` times
every command on small and large inputs.
"""

import argparse
import json
import tempfile
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.inputs import add_options, full_path, inputs_from
from benchmarks.timing import HEADER
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS
from camoflow.components.support.runtime import reuse_freed_memory

GROUPS = {
    "cpu": {name: f"cpu:{name}" for name in ("score", "ingest", "paste", "pseudo", "predict", "recipe")}
    | {"cut": "normalised_cut:cut"},
    "gpu": {name: f"gpu:{name}" for name in ("inpaint", "train", "batched_cut")},
    "commands": {"commands": "commands:commands"},
}
ROWS = {name: target for group in GROUPS.values() for name, target in group.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    add_options(parser)
    parser.add_argument("--maps", type=full_path, nargs=2, metavar=("MAPS", "MASKS"), help="more for `score`")
    weights = {
        "backbone": "facebook/dinov2-base",
        "small-backbone": "facebook/dinov2-small",
        "resnet": "timm/resnet50.tv_in1k",
        "vit": "timm/vit_small_patch16_224.dino",
        "inpainter": None,
        "gate": None,
    }
    for name, default in weights.items():
        parser.add_argument(f"--{name}", default=default, help=default or "a folder; full size and random by default")
    parser.add_argument("--device", default="cuda", help="of the GPU's rows")
    parser.add_argument("--modes", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"])
    parser.add_argument("--presets", nargs="+", choices=DIFFUSION_PRESETS, default=DIFFUSION_PRESETS)
    parser.add_argument("--candidates", type=int, default=96)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 16, 32], help="that diffusers is timed at")
    parser.add_argument("--repeats", type=int, default=2, help="of each of those")
    parser.add_argument("--baselines", nargs="+", default=["sinet", "pfnet", "c2fnet", "zoomnet"])
    parser.add_argument("--set", type=json.loads, default={}, metavar="JSON", help="the baselines' settings")
    options = parser.parse_args()
    names = [name for row in options.rows or _groups_here() for name in GROUPS.get(row, [row])]
    if mistakes := set(names) - set(ROWS):
        parser.error(f"there is no row {min(mistakes)}")
    reuse_freed_memory()
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = inputs_from(options, Path(scratch))
        for name in names:
            for row in resolve_name(f"benchmarks.{ROWS[name]}")(inputs, options):
                print(row, flush=True)


def _groups_here() -> list[str]:
    import torch

    return ["cpu", "gpu"] if torch.cuda.is_available() else ["cpu"]


if __name__ == "__main__":
    main()
