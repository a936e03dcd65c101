import pytest
import torch

from camoflow.components.dino import FrozenDino
from camoflow.components.nn.vit import FrozenVit
from camoflow.components.support.threads import in_threads


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_threads_that_race_for_a_backbone_share_one_frozen_network(tiny, library):
    backbone = FrozenVit(tiny.vit) if library == "timm" else FrozenDino(tiny.dino, (1.0,))
    first, *others = in_threads(backbone.network_on, [torch.device("cpu")] * 8, workers=8)
    assert all(network is first for network in others)
    assert not first.training
    assert not any(parameter.requires_grad for parameter in first.parameters())
