"""torch.compile and the GPU options that go with it. They are off unless `CAMOFLOW_COMPILE` is 1."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

_ATTENTION_BY_PREFERENCE = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def may_compile() -> bool:
    """Whether the user has allowed compilation."""
    return os.environ.get("CAMOFLOW_COMPILE") == "1"


def compiled(function: Callable[..., Tensor], device: torch.device) -> Callable[..., Tensor]:
    """`function`, compiled for `device`.

    Normalisation and activations are fused. On a GPU it also runs as a CUDA graph, with cuDNN's attention.
    Each new input shape is compiled anew. Inductor keeps the kernels on disk for later processes.
    """
    if device.type != "cuda":
        return torch.compile(function, dynamic=False)
    torch.backends.cudnn.benchmark = True
    graph = torch.compile(function, dynamic=False, mode="reduce-overhead")

    def replay(*args: Any, **kwargs: Any) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        with sdpa_kernel(_ATTENTION_BY_PREFERENCE, set_priority=True):
            return graph(*args, **kwargs).clone()  # the next replay overwrites its output

    return replay
