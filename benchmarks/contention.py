"""Run tiny nights while something else keeps writing to Prefect's SQLite database, and count those that pass.

python -m benchmarks.contention [--nights 20] [--busy 0.5]
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import yaml

import camoflow
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.infra.services.lifecycle import running
from camoflow.infra.services.prefect_server import prefect_service
from camoflow.infra.workspace import Workspace

FIRST_NIGHT = date(2027, 1, 1)
SECONDS_PER_WRITE = 0.2  # from the start of one to the start of the next


@contextmanager
def competing_writer(workspace: Workspace, busy: float) -> Iterator[None]:
    """Holds the write lock of Prefect's database for the share `busy` of the time."""
    stopping = threading.Event()

    def keep_writing() -> None:
        connection = sqlite3.connect(workspace.root / "prefect/prefect.db", timeout=60, isolation_level=None)
        with closing(connection):
            connection.execute("CREATE TABLE IF NOT EXISTS competitor (moment)")
            while not stopping.wait(SECONDS_PER_WRITE * (1 - busy)):
                connection.execute("BEGIN IMMEDIATE")
                connection.execute("INSERT INTO competitor VALUES (?)", [time.time()])
                time.sleep(SECONDS_PER_WRITE * busy)
                connection.execute("COMMIT")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        yield
    finally:
        stopping.set()
        writer.join()


def write_tiny_recipe(folder: Path, backbone: str) -> Path:
    draw_camouflage_demo(folder, train=8, test=2)
    recipe = {
        "job": "camdiff",
        "name": "moths",
        "train": "train",
        "test": {"camo": "test"},
        "generate": {"generator": "paste", "objects": "salient"},
        "models": {"dinocod": {"backbone": backbone, "input_side": 56, "epochs": 1}},
        "browse": False,
    }
    file = folder / "recipe.yaml"
    file.write_text(yaml.safe_dump(recipe))
    return file


def count_failures(recipe: Path, nights: int) -> int:
    failures = 0
    for number in range(nights):
        day = FIRST_NIGHT + timedelta(days=number)
        started = time.monotonic()
        try:
            camoflow.night(recipe, day.isoformat())
            outcome = "passed"
        except Exception as error:
            failures += 1
            outcome = f"FAILED with {error!r:.200}"
        print(f"{day}: {outcome} after {time.monotonic() - started:.0f} s", flush=True)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--busy", type=float, default=0.5, help="the share of the time that the database is locked")
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CAMOFLOW_HOME"] = str(Path(folder, ".camoflow"))
        workspace = Workspace.current()
        recipe = write_tiny_recipe(Path(folder), options.backbone)
        with running(workspace, prefect_service(workspace)), competing_writer(workspace, options.busy):
            failures = count_failures(recipe, options.nights)
    print(f"{options.nights - failures} of {options.nights} nights passed.")
    sys.exit(failures)


if __name__ == "__main__":
    main()
