"""Time and peak memory of ingestion and `paste` generation, each with its validation, as data grows tenfold.

python -m benchmarks.scale [--sizes 10000 100000]

It fails if the time for each sample grows by more than `MAX_GROWTH`, or the memory passes `MAX_MEGABYTES`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import Cost, time_command
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.components.imaging.images import encode_jpeg, encode_png

SIDE = 128
MAX_GROWTH = 1.2
MAX_MEGABYTES = 2000


def draw(folder: Path, count: int) -> None:
    """Write `count` different images of smooth noise, each with a disc as its mask."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    rng = np.random.default_rng(count)
    for number in range(count):
        noise = rng.integers(0, 256, (24, 24, 3), np.uint8)
        image = cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        centre = rng.integers(20, SIDE - 20, size=2).tolist()
        radius = int(rng.integers(8, 20))
        mask = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), centre, radius, color=255, thickness=cv2.FILLED)
        (folder / f"images/{number}.jpg").write_bytes(encode_jpeg(image))
        (folder / f"masks/{number}.png").write_bytes(encode_png(mask))


def measure(count: int) -> dict[str, Cost]:
    """The cost of each step on `count` images, in a new workspace."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        home = folder / "home"
        draw(folder / "photos", count)
        draw_camouflage_demo(folder, train=80, test=0)
        paste_options = ["--generator", "paste", "--objects", folder / "salient"]
        return {
            "ingest": time_command(home, "ingest", folder / "photos", "--name", "photos"),
            "generate": time_command(home, "generate", "camdiff", "photos", "--name", "pasted", *paste_options),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=(10_000, 100_000))
    small_count, large_count = parser.parse_args().sizes
    small_costs = measure(small_count)
    large_costs = measure(large_count)
    allowed_growth = MAX_GROWTH * large_count / small_count
    failed = False
    for step, small in small_costs.items():
        large = large_costs[step]
        growth = large.seconds / small.seconds
        megabytes = large.megabytes or 0
        print(f"{step}: {small.seconds:.1f} s → {large.seconds:.1f} s ({growth:.1f}×), peak {megabytes:.0f} MB")
        if growth > allowed_growth or megabytes > MAX_MEGABYTES:
            failed = True
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
