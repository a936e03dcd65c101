import pytest
import torch

from camoflow.components.architectures import model_class, new_model
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.pseudo.generation import generate
from camoflow.components.pseudo.preparation import prepare
from camoflow.components.pseudo.request import Materials, choose_scenes, draw_examples
from camoflow.components.pseudo.settings import PseudoSettings


@pytest.fixture
def build(tiny):
    def new(architecture, seed=0, device="cpu", **changes):
        settings = model_class(architecture).Settings(**tiny.settings(architecture) | changes)
        return new_model(architecture, settings, torch.device(device), seed)

    return new


@pytest.fixture(scope="session")
def bottles(drawn, blobs, tiny):
    """A prepared request."""
    examples, scenes = (read_folder(drawn / "litter" / part, blobs).dataset for part in ("examples", "scenes"))
    materials = Materials("bottle", tuple(draw_examples(examples, None, None, 0)), (), choose_scenes(scenes, 100))
    return prepare(materials, PseudoSettings(backbone=tiny.dino), blobs, torch.device("cpu"))


@pytest.fixture(scope="session")
def pseudo(bottles, blobs):
    return generate(bottles, PseudoSettings(images=24), blobs).dataset
