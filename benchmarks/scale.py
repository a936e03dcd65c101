"""Time and peak memory of ingestion and `paste` generation, each with its validation, as data grows tenfold.

python -m benchmarks.scale [--sizes 10000 100000]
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
MAX_GROWTH = 1.2  # in time per sample
MAX_MEGABYTES = 2000


def draw(folder: Path, count: int) -> None:
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    rng = np.random.default_rng(count)
    for number in range(count):
        image = cv2.resize(rng.integers(0, 256, (24, 24, 3), np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        mask = cv2.circle(
            np.zeros((SIDE, SIDE), np.uint8), rng.integers(20, 108, 2).tolist(), int(rng.integers(8, 20)), 255, -1
        )
        (folder / f"images/{number}.jpg").write_bytes(encode_jpeg(image))
        (folder / f"masks/{number}.png").write_bytes(encode_png(mask))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=(10_000, 100_000))
    sizes = parser.parse_args().sizes
    results: dict[str, list[Cost]] = {"ingest": [], "generate": []}
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder, home = Path(scratch), Path(scratch, "home")
            draw(folder / "photos", size)
            draw_camouflage_demo(folder, train=80, test=0)
            results["ingest"].append(time_command(home, "ingest", folder / "photos", "--name", "photos"))
            paste = ("--generator", "paste", "--objects", folder / "salient")
            results["generate"].append(time_command(home, "generate", "camdiff", "photos", "--name", "pasted", *paste))
    failed = False
    for step, (first, second) in results.items():
        small, large, megabytes = first.seconds, second.seconds, second.megabytes or 0
        print(f"{step}: {small:.1f} s → {large:.1f} s ({large / small:.1f}×), peak {megabytes:.0f} MB")
        failed |= large / small > MAX_GROWTH * sizes[1] / sizes[0] or megabytes > MAX_MEGABYTES
    sys.exit(failed)


if __name__ == "__main__":
    main()
