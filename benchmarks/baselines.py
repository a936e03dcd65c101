"""Train the four COD baselines with and without generated data. It needs only `camoflow.components`, and wants a GPU.

python -m benchmarks.baselines --train DIR --test DIR --salient DIR [--set KEY=JSON ...]
"""

import argparse
import json
from pathlib import Path
from typing import Any

from camoflow.components.architectures import model_class, new_model
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import Blobs, MemoryBlobs
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Dataset
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.devices import choose_device
from camoflow.components.imaging.images import encode_png
from camoflow.components.model import Model, predict_samples
from camoflow.components.reports.results import BASELINE, SALIENT, Cell, generated, headline_table
from camoflow.components.reports.tables import as_markdown
from camoflow.components.scoring.evaluation import DatasetScores, SavedPrediction, score_maps
from camoflow.components.training.loop import fit


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--salient", type=Path, required=True, help="with train/ and test/ in it")
    parser.add_argument("--models", nargs="+", default=["sinet", "pfnet", "c2fnet", "zoomnet"])
    parser.add_argument("--set", nargs="+", default=[], help="for every model, such as epochs=2")
    parser.add_argument("--backbone", help="for every model, instead of its own")
    return parser.parse_args(arguments)


def _changed_settings(options: argparse.Namespace) -> dict[str, Any]:
    changes = {}
    for assignment in options.set:
        name, _, value = assignment.partition("=")
        changes[name] = json.loads(value)
    if options.backbone:
        changes["backbone"] = options.backbone
    return changes


def _evaluate(
    model: Model[Any], test: Dataset, training: TrainingData, blobs: Blobs, *, is_salient: bool
) -> DatasetScores:
    saved = []
    for prediction in predict_samples(model, test.samples, blobs):
        saved.append(SavedPrediction(blobs.add(encode_png(prediction.map))))
    leaks = find_leaks(test.samples, training.seen, blobs)
    return score_maps(test.samples, saved, blobs, leaks, is_salient)


def main(arguments: list[str] | None = None) -> None:
    options = _parse(arguments)
    changes = _changed_settings(options)
    blobs = MemoryBlobs()
    train = read_folder(options.train, blobs).dataset
    test = read_folder(options.test, blobs).dataset
    salient = read_folder(options.salient, blobs).dataset

    paste = PasteGenerator(PasteSettings(), salient, blobs)
    training_sets = {
        BASELINE: [train],
        "generated": [train, generate(train, paste).dataset],
    }
    test_sets = {
        "test": test,
        generated("test"): generate(test, paste, purpose="test").dataset,
        SALIENT: salient.for_testing(),
    }

    cells = []
    for architecture in options.models:
        title = f"{architecture} on {Path(options.backbone).name}" if options.backbone else architecture
        settings = model_class(architecture).Settings(**changes)
        for training_set, datasets in training_sets.items():
            model = new_model(architecture, settings, choose_device())
            data = split_for_training(datasets, None, blobs)
            fit(model, data)
            scores = {
                name: _evaluate(model, test_set, data, blobs, is_salient=name == SALIENT)
                for name, test_set in test_sets.items()
            }
            cells.append(Cell(method=title, training_set=training_set, seed=0, datasets=scores))
        # The table so far, after each architecture, because a whole run is long.
        print(as_markdown(headline_table(cells, ["test"])), flush=True)


if __name__ == "__main__":
    main()
