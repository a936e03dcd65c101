"""What is done with GPUs, on a machine that only pretends to have two."""

import pytest
import torch

from camoflow.components.devices import choose_device, require_a_gpu_each, try_out
from camoflow.components.dino import FrozenDino
from camoflow.components.errors import CamoflowError
from camoflow.components.support.runtime import WORKER_NUMBER
from tests.helpers import photo


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)


@pytest.mark.usefixtures("two_gpus")
def test_workers_share_out_the_gpus_unless_one_is_named(monkeypatch):
    chosen = []
    for number in "012":
        monkeypatch.setenv(WORKER_NUMBER, number)
        chosen.append(str(choose_device()))
    assert chosen == ["cuda:0", "cuda:1", "cuda:0"]
    assert [str(choose_device(name)) for name in ("cuda:1", "cpu")] == ["cuda:1", "cpu"]


@pytest.mark.usefixtures("two_gpus")
def test_each_process_of_a_training_group_takes_its_own_gpu(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [str(choose_device(name)) for name in ("auto", "cuda:0", "cpu")] == ["cuda:1", "cuda:1", "cpu"]


@pytest.mark.usefixtures("two_gpus")
def test_more_training_processes_than_gpus_are_refused():
    require_a_gpu_each(2, choose_device())
    require_a_gpu_each(3, choose_device("cpu"))
    with pytest.raises(CamoflowError, match="3 processes need a GPU each, and this machine has 2"):
        require_a_gpu_each(3, choose_device())


def test_a_card_that_pytorch_has_no_code_for_is_named(monkeypatch):
    def fail(*arguments):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")

    try_out(choose_device())
    monkeypatch.setattr(torch, "conv2d", fail)
    with pytest.raises(CamoflowError, match=r"\(CUDA error: no kernel image is available\)\. Update the driver"):
        try_out(choose_device())


def test_only_a_cpu_keeps_features_on_disk(tiny, tmp_path, monkeypatch):
    dino = FrozenDino(tiny.dino, depths=(1.0,))
    images = [photo(0, 28, 28)]
    tokens = dino.tokens(images, torch.device("cpu"), tmp_path / "cpu")
    monkeypatch.setattr(dino, "_encode", lambda images, device: tokens)
    dino.tokens(images, torch.device("meta"), tmp_path / "other")
    assert [folder.name for folder in tmp_path.iterdir()] == ["cpu"]
