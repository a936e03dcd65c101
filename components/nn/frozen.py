"""A pretrained network that is only read, never trained."""

import threading
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from camoflow.components.nn.weights import locate_weights

# Images are handled in threads, and any of them may be the first to need a network.
_LOADING = threading.Lock()


class FrozenBackbone(ABC):
    """Loads the network that `source` names when it is first needed, once for each device.

    It is not a torch module on purpose: that keeps its weights out of optimisers and checkpoints.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self._networks: dict[torch.device, Any] = {}

    @cached_property
    def folder(self) -> Path:
        """Where the weights are. A hub id is downloaded if it is not cached."""
        return locate_weights(self.source, "backbone")

    def network_on(self, device: torch.device) -> Any:
        """The network, in evaluation mode and without gradients. Threads share it."""
        with _LOADING:
            if device not in self._networks:
                self._networks[device] = self._load(device).eval().requires_grad_(False)
            return self._networks[device]

    @abstractmethod
    def _load(self, device: torch.device) -> Any:
        """Read the network from `folder`, and put it on `device`."""
