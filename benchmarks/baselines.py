"""Train the four COD baselines with and without generated data. It needs only `camoflow.components`, and wants a GPU.

python -m benchmarks.baselines --train DIR --test DIR --salient DIR [--set KEY=JSON ...]
"""

import argparse
import json
from pathlib import Path

from camoflow.components.architectures import model_class, new_model
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.devices import choose_device
from camoflow.components.imaging.images import encode_png
from camoflow.components.model import predict_samples
from camoflow.components.reports.results import BASELINE, SALIENT, Cell, generated, headline_table
from camoflow.components.reports.tables import as_markdown
from camoflow.components.scoring.evaluation import SavedPrediction, score_maps
from camoflow.components.training.loop import fit


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--salient", type=Path, required=True, help="with train/ and test/ in it")
    parser.add_argument("--models", nargs="+", default=["sinet", "pfnet", "c2fnet", "zoomnet"])
    parser.add_argument("--set", nargs="+", default=[], help="for every model, such as epochs=2")
    parser.add_argument("--backbone", help="for every model, instead of its own")
    options = parser.parse_args(arguments)
    changes = {name: json.loads(value) for name, _, value in (pair.partition("=") for pair in options.set)}
    changes |= {"backbone": options.backbone} if options.backbone else {}

    blobs = MemoryBlobs()
    train, test, salient = (
        read_folder(folder, blobs).dataset for folder in (options.train, options.test, options.salient)
    )
    paste = PasteGenerator(PasteSettings(), salient, blobs)
    training_sets = {BASELINE: [train], "generated": [train, generate(train, paste).dataset]}
    tests = {
        "test": test,
        generated("test"): generate(test, paste, purpose="test").dataset,
        SALIENT: salient.for_testing(),
    }
    cells = []
    for architecture in options.models:
        for training_set, datasets in training_sets.items():
            model = new_model(architecture, model_class(architecture).Settings(**changes), choose_device())
            data = split_for_training(datasets, None, blobs)
            fit(model, data)
            scores = {}
            for name, dataset in tests.items():
                maps = (found.map for found in predict_samples(model, dataset.samples, blobs))
                saved = [SavedPrediction(blobs.add(encode_png(found))) for found in maps if found is not None]
                scores[name] = score_maps(
                    dataset.samples, saved, blobs, find_leaks(dataset.samples, data.seen, blobs), name == SALIENT
                )
            title = f"{architecture} on {Path(options.backbone).name}" if options.backbone else architecture
            cells.append(Cell(title, training_set, 0, scores))
        print(as_markdown(headline_table(cells, ["test"])), flush=True)


if __name__ == "__main__":
    main()
