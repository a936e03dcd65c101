"""What `exemplar` says of one image, before and after its boxes are weighed."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from camoflow.components.imaging.images import Floats
from camoflow.components.nn.tensor_cache import read_tensors, write_tensors


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The networks' boxes, best first. Weighing them against the examples and the answers takes no time."""

    xyxy: Floats
    scores: Floats  # boxes × kinds
    embeddings: Tensor  # of the first boxes only, as the others are not worth checking

    @staticmethod
    def read(cache: Path, key: str, device: torch.device) -> "Candidates | None":
        """None unless `write` has stored some under this key."""
        stored = read_tensors(cache, key)
        if stored is None:
            return None
        xyxy, scores = stored["xyxy"].numpy(), stored["scores"].numpy()
        return Candidates(xyxy=xyxy, scores=scores, embeddings=stored["embeddings"].to(device))

    def write(self, cache: Path, key: str) -> None:
        write_tensors(cache, key, {name: torch.as_tensor(values).cpu() for name, values in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Found:
    """Scored boxes, each of one kind."""

    xyxy: Floats
    scores: Floats
    kinds: Floats  # positions in the model's labels
