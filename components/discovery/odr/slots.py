"""ODR's object-centric learning: guided slot attention (after Locatello et al., 2020) and its contrastive loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TEMPERATURE = 0.2


class SlotAttention(nn.Module):
    def __init__(self, width: int, slots: int, iterations: int) -> None:
        super().__init__()
        self.iterations = iterations
        self.start = nn.Parameter(torch.randn(slots, width))
        self.keys_and_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width, bias=False))
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        self.update = nn.GRUCell(width, width)

    def forward(self, tokens: Tensor, foreground: Tensor, guide: Tensor | None) -> tuple[Tensor, Tensor]:
        """Slots, and their shares of each foreground token. With a `guide`, they start where it is high."""
        keys, values = self.keys_and_values(tokens).chunk(2, -1)
        slots = self.start.expand(len(tokens), -1, -1)
        if guide is not None:
            slots = 0.1 * slots + _spread_seeds(tokens, guide * foreground, len(self.start))
        for _ in range(self.iterations):
            attention = (self.query(slots) @ keys.mT / keys.shape[-1] ** 0.5).float().softmax(1) * foreground[:, None]
            gathered = F.normalize(attention + 1e-8 * foreground[:, None], p=1, dim=2) @ values.float()
            with torch.autocast(tokens.device.type, enabled=False):
                slots = self.update(gathered.float().flatten(0, 1), slots.float().flatten(0, 1)).view_as(slots)
        return slots, attention


def contrastive_loss(slots_bsc: Tensor) -> Tensor:
    """InfoNCE as the paper's Eq. 3 has it: each slot is its own positive, against all slots of the batch."""
    unit = F.normalize(slots_bsc.flatten(0, 1).float())
    return F.cross_entropy((unit @ unit.T).float() / _TEMPERATURE, torch.arange(len(unit), device=unit.device))


def slot_distances(slots: Tensor, others_nc: Tensor) -> Tensor:
    """Each slot's mean cosine distance to the others."""
    return 1 - (F.normalize(slots.float(), dim=-1) @ F.normalize(others_nc.float()).T).float().mean(-1)


def _spread_seeds(tokens: Tensor, rating: Tensor, count: int) -> Tensor:
    """The best-rated token, then again and again the best of those that are unlike the ones taken."""
    unit, images = F.normalize(tokens, dim=-1), torch.arange(len(tokens))
    seeds = []
    for _ in range(count):
        best = rating.argmax(1)
        seeds.append(tokens[images, best])
        rating = rating * (1 - (unit * unit[images, best, None]).sum(-1)).clamp(0, 1)
    return torch.stack(seeds, 1)
