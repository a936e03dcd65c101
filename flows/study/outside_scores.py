"""The figures of a CamDiff study that need no model of ours: other people's maps, and the Inception Score."""

from pathlib import Path

from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.scoring.evaluation import DatasetScores, SavedPrediction, score_maps
from camoflow.components.scoring.map_files import read_saved_maps
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import remembered
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import open_data
from camoflow.infra.workspace import Workspace

InceptionScore = tuple[int, float, float]  # images, mean, standard deviation


def score_saved_maps(workspace: Workspace, folder: str, data: str, salient: bool) -> DatasetScores:
    """Someone else's maps. What their model was trained on is unknown, so no image counts as leaked."""
    blobs = workspace.store.blobs
    samples = open_data(workspace, data).dataset.for_testing().samples
    maps = read_saved_maps(Path(folder), [sample.name for sample in samples])
    return score_maps(samples, [SavedPrediction(blobs.add(data)) for data in maps], blobs, Leaks(), salient)


def inception_score_of(workspace: Workspace, data: str, weights: str, device: str) -> InceptionScore:
    from camoflow.components.devices import choose_device
    from camoflow.components.metrics.inception import class_probabilities, inception_score
    from camoflow.components.nn.timm_models import load_timm
    from camoflow.components.nn.weights import locate_weights, pretrained_fingerprint

    store = workspace.store
    opened = open_data(workspace, data)
    folder = locate_weights(weights, "inception")
    samples = opened.dataset.for_testing().samples

    def measure() -> tuple[float, ...]:
        images = (load_image(sample, store.blobs) for sample in samples)
        return inception_score(class_probabilities(load_timm(folder), images, choose_device(device)))

    key = digest("inception", opened.entry.version, pretrained_fingerprint(folder), code_fingerprint(inception_score))
    mean, deviation = remembered(store.journal(key, tuple[float, ...]), key, measure)
    return len(samples), mean, deviation
